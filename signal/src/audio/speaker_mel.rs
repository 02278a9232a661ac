//! The input features of the models that embed a voice.

use super::filterbank::{Filterbank, Triangle, Window, slaney};
use super::mel::{FLOOR, centred};

/// `[frames, bands]` levels, less the mean of each band.
fn without_means(levels: &[f64], bands: usize) -> Vec<f32> {
    let frames = (levels.len() / bands) as f64;
    let mean = |band: usize| levels[band..].iter().step_by(bands).sum::<f64>() / frames;
    let means: Vec<_> = (0..bands).map(mean).collect();
    levels.iter().zip(means.iter().cycle()).map(|(level, mean)| (level - mean) as f32).collect()
}

/// The input features of SpeechBrain's x-vector model.
pub struct XVectorMel(Filterbank<f64>);

impl Default for XVectorMel {
    fn default() -> Self {
        Self::new()
    }
}

impl XVectorMel {
    /// The sample rate of the input, in Hz.
    pub const RATE: u32 = 16_000;
    /// The number of mel bands.
    pub const BANDS: usize = 24;
    /// The samples from one frame to the next.
    pub const HOP: usize = 160;
    const LEN: usize = 400;

    /// The centres are evenly spaced on HTK's scale, and each band is as wide above as below.
    pub fn new() -> Self {
        let point = |n: usize| {
            700.0 * ((1.0 + 8000.0 / 700.0_f64).powf(n as f64 / (Self::BANDS + 1) as f64) - 1.0)
        };
        let band = |n: usize| {
            let (low, centre) = (point(n), point(n + 1));
            Triangle { low, centre, high: 2.0 * centre - low, peak: 1.0 }
        };
        Self(Filterbank::new(Self::LEN, Window::HAMMING, Self::RATE, (0..Self::BANDS).map(band)))
    }

    /// The `[frames, bands]` features of `samples`: decibels, less the mean of each band.
    pub fn features(&self, samples: &[f32]) -> Vec<f32> {
        let padded = centred(samples, Self::LEN);
        let mut levels = self.0.apply(padded.windows(Self::LEN).step_by(Self::HOP), |power| power);
        let floor = (levels.iter().copied().fold(0.0, f64::max) * 1e-8).max(FLOOR);
        levels.iter_mut().for_each(|level| *level = 10.0 * level.max(floor).log10());

        without_means(&levels, Self::BANDS)
    }
}

/// The input features of Resemblyzer's GE2E encoder.
pub struct Ge2eMel(Filterbank<f32>);

impl Default for Ge2eMel {
    fn default() -> Self {
        Self(Filterbank::new(Self::LEN, Window::HANN, Self::RATE, slaney(Self::BANDS, 0.0, 8000.0)))
    }
}

impl Ge2eMel {
    /// The sample rate of the input, in Hz.
    pub const RATE: u32 = 16_000;
    /// The number of mel bands.
    pub const BANDS: usize = 40;
    /// The samples from one frame to the next.
    pub const HOP: usize = 160;
    const LEN: usize = 400;

    /// The `[frames, bands]` features of `samples`: powers, without a logarithm.
    pub fn features(&self, samples: &[f32]) -> Vec<f32> {
        self.0
            .apply(centred(samples, Self::LEN).windows(Self::LEN).step_by(Self::HOP), |power| power)
    }
}

/// Kaldi's filter bank as WeSpeaker's models take it.
pub struct KaldiFbank(Filterbank<f64>);

impl KaldiFbank {
    /// The sample rate of the input, in Hz.
    pub const RATE: u32 = 16_000;
    /// The samples in a frame.
    pub const WINDOW: usize = 400;
    const HOP: usize = 160;
    const LEN: usize = 512;
    const PREEMPHASIS: f32 = 0.97;

    /// Features with so many `bands`, from 20 Hz up.
    pub fn new(bands: usize) -> Self {
        let mel = |hertz: f64| (hertz / 700.0).ln_1p();
        let edge = |n: usize| {
            700.0 * (mel(20.0) + (mel(8000.0) - mel(20.0)) * n as f64 / (bands + 1) as f64).exp_m1()
        };
        let band = |n| Triangle { low: edge(n), centre: edge(n + 1), high: edge(n + 2), peak: 1.0 };
        let window = Window::LeadingHamming(Self::WINDOW);
        Self(Filterbank::on_scale(Self::LEN, window, Self::RATE, (0..bands).map(band), mel))
    }

    /// The `[frames, bands]` features of `samples`, which must fill a frame: natural logarithms, less the mean of each band.
    pub fn features(&self, samples: &[f32]) -> Vec<f32> {
        let powers = samples.windows(Self::WINDOW).step_by(Self::HOP).flat_map(|window| {
            let (mean, mut frame) =
                (window.iter().sum::<f32>() / Self::WINDOW as f32, [0.0; Self::LEN]);
            for (n, sample) in window.iter().enumerate() {
                let before = window[n.saturating_sub(1)] - mean;
                // Kaldi counts in steps of 16 bits.
                frame[n] = 32768.0 * (sample - mean - Self::PREEMPHASIS * before);
            }
            self.0.apply([&frame[..]].into_iter(), |power| power)
        });
        let levels: Vec<_> = powers.map(|power| power.max(f32::EPSILON.into()).ln()).collect();
        without_means(&levels, self.0.bands())
    }
}
