//! Short-time spectra, summed into triangular bands.

use std::f64::consts::TAU;
use std::sync::Arc;

use realfft::num_traits::Float;
use realfft::{FftNum, RealFftPlanner, RealToComplex};

/// A triangular band. Its edges and centre are in hertz, and `peak` is its weight at the centre.
pub struct Triangle {
    pub low: f64,
    pub centre: f64,
    pub high: f64,
    pub peak: f64,
}

/// Bands of equal area on Slaney's scale, which is linear below 1 kHz and logarithmic above.
pub fn slaney(bands: usize, lowest: f64, highest: f64) -> impl Iterator<Item = Triangle> {
    let log_step = 6.4_f64.ln() / 27.0;
    let to_mel = move |hertz: f64| {
        if hertz < 1000.0 { hertz * 3.0 / 200.0 } else { 15.0 + (hertz / 1000.0).ln() / log_step }
    };
    let edge = move |n: usize| {
        let mel =
            to_mel(lowest) + (to_mel(highest) - to_mel(lowest)) * n as f64 / (bands + 1) as f64;
        if mel < 15.0 { mel * 200.0 / 3.0 } else { 1000.0 * ((mel - 15.0) * log_step).exp() }
    };
    (0..bands).map(move |band| {
        let (low, centre, high) = (edge(band), edge(band + 1), edge(band + 2));
        Triangle { low, centre, high, peak: 2.0 / (high - low) }
    })
}

/// The taper of a frame.
#[derive(Clone, Copy)]
pub enum Window {
    /// `a - (1 - a) * cos(2πn / len)` over the whole frame, given by `a`.
    Periodic(f64),
    /// A symmetric Hann window of this length, in the middle of the frame.
    CentredHann(usize),
    /// A symmetric Hamming window of this length, at the start of the frame.
    LeadingHamming(usize),
}

impl Window {
    pub const HANN: Self = Self::Periodic(0.5);
    pub const HAMMING: Self = Self::Periodic(0.54);

    /// The weight of the sample `n` of a frame of `len`.
    fn at(self, n: usize, len: usize) -> f64 {
        match self {
            Self::Periodic(level) => level - (1.0 - level) * (TAU * n as f64 / len as f64).cos(),
            Self::CentredHann(own) => {
                let n = n.checked_sub((len - own) / 2).filter(|&n| n < own);
                n.map_or(0.0, |n| Self::HANN.at(n, own - 1))
            }
            Self::LeadingHamming(own) if n < own => Self::HAMMING.at(n, own - 1),
            Self::LeadingHamming(_) => 0.0,
        }
    }
}

/// A windowed FFT whose bins are summed into bands.
///
/// `T` is the precision of the transform. In f32, a band 80 dB under the loudest has three digits left.
pub struct Filterbank<T> {
    fft: Arc<dyn RealToComplex<T>>,
    window: Vec<T>,
    /// Each band's first bin, and its weights from there on.
    filters: Vec<(usize, Vec<T>)>,
}

impl<T: FftNum + Float + From<f32>> Filterbank<T> {
    pub fn new(
        len: usize,
        window: Window,
        rate: u32,
        bands: impl Iterator<Item = Triangle>,
    ) -> Self {
        Self::on_scale(len, window, rate, bands, |hertz| hertz)
    }

    /// Like [`Self::new`] for bands whose sides are straight on another `scale` than that of hertz.
    pub fn on_scale(
        len: usize,
        window: Window,
        rate: u32,
        bands: impl Iterator<Item = Triangle>,
        scale: fn(f64) -> f64,
    ) -> Self {
        let narrow = |x: f64| T::from_f64(x).unwrap_or_else(T::zero);
        let bin_hertz = f64::from(rate) / len as f64;
        let filter = |Triangle { low, centre, high, peak }| {
            let first = (low / bin_hertz).ceil() as usize;
            let weights = (first..=(high / bin_hertz) as usize).map(|bin| {
                let [at, low, centre, high] =
                    [bin as f64 * bin_hertz, low, centre, high].map(scale);
                let height = ((at - low) / (centre - low)).min((high - at) / (high - centre));
                narrow(height.max(0.0) * peak)
            });
            (first, weights.collect())
        };
        Self {
            fft: RealFftPlanner::new().plan_fft_forward(len),
            window: (0..len).map(|n| narrow(window.at(n, len))).collect(),
            filters: bands.map(filter).collect(),
        }
    }

    pub fn bands(&self) -> usize {
        self.filters.len()
    }

    /// The `[frames, bands]` weighted sums over each frame's bins, with `of_power` applied to each bin's power.
    pub fn apply<'a>(
        &self,
        frames: impl Iterator<Item = &'a [f32]>,
        of_power: impl Fn(T) -> T,
    ) -> Vec<T> {
        let (mut input, mut spectrum) = (self.fft.make_input_vec(), self.fft.make_output_vec());
        let (mut scratch, mut sums) = (self.fft.make_scratch_vec(), Vec::new());
        for frame in frames {
            let windowed = frame.iter().zip(&self.window).map(|(&x, &taper)| taper * x.into());
            input.iter_mut().zip(windowed).for_each(|(into, x)| *into = x);
            self.fft
                .process_with_scratch(&mut input, &mut spectrum, &mut scratch)
                .expect("the buffers were made by this transform");
            sums.extend(self.filters.iter().map(|(first, weights)| {
                let bins = spectrum[*first..].iter().zip(weights);
                bins.fold(T::zero(), |sum, (bin, &weight)| sum + of_power(bin.norm_sqr()) * weight)
            }));
        }
        sums
    }
}
