//! Log-mel spectrograms.

use std::f64::consts::TAU;
use std::sync::Arc;

use realfft::{RealFftPlanner, RealToComplex};

/// One triangular filter: its weights, from the first FFT bin that it touches.
struct Filter {
    first_bin: usize,
    weights: Vec<f32>,
}

/// Area-normalised filters on Slaney's scale, which is linear below 1 kHz and logarithmic above.
fn slaney_filters(bands: usize, fft_len: usize, rate: f64) -> Vec<Filter> {
    let log_step = 6.4_f64.ln() / 27.0;
    let to_hertz = |mel: f64| {
        if mel < 15.0 { mel * 200.0 / 3.0 } else { 1000.0 * ((mel - 15.0) * log_step).exp() }
    };
    let top_mel = 15.0 + (rate / 2.0 / 1000.0).ln() / log_step;
    let edge = |n: usize| to_hertz(top_mel * n as f64 / (bands + 1) as f64);
    (0..bands)
        .map(|band| {
            let (low, centre, high) = (edge(band), edge(band + 1), edge(band + 2));
            let bin_hertz = rate / fft_len as f64;
            let first_bin = (low / bin_hertz).ceil() as usize;
            let weights = (first_bin..=(high / bin_hertz) as usize)
                .map(|bin| {
                    let hertz = bin as f64 * bin_hertz;
                    let height =
                        ((hertz - low) / (centre - low)).min((high - hertz) / (high - centre));
                    (height.max(0.0) * 2.0 / (high - low)) as f32
                })
                .collect();
            Filter { first_bin, weights }
        })
        .collect()
}

/// Whisper's front end.
pub struct WhisperMel {
    fft: Arc<dyn RealToComplex<f32>>,
    window: Vec<f32>,
    filters: Vec<Filter>,
}

impl WhisperMel {
    pub const RATE: u32 = 16_000;
    pub const HOP: usize = 160;
    const FFT_LEN: usize = 400;
    const LOG_FLOOR: f32 = -10.0;

    pub fn new(bands: usize) -> Self {
        let hann = |n: usize| (0.5 - 0.5 * (TAU * n as f64 / Self::FFT_LEN as f64).cos()) as f32;
        Self {
            fft: RealFftPlanner::new().plan_fft_forward(Self::FFT_LEN),
            window: (0..Self::FFT_LEN).map(hann).collect(),
            filters: slaney_filters(bands, Self::FFT_LEN, f64::from(Self::RATE)),
        }
    }

    /// The `[bands, frames]` features of `samples`, padded with zeros to `frames` hops.
    pub fn features(&self, samples: &[f32], frames: usize) -> Vec<f32> {
        let half = Self::FFT_LEN / 2;
        let len = frames * Self::HOP;
        // Frames are centred, so the padded waveform is reflected at both ends.
        let sample = |n: usize| samples.get(n).copied().unwrap_or(0.0);
        let mut padded: Vec<f32> = (1..=half).rev().map(sample).collect();
        padded.extend_from_slice(&samples[..samples.len().min(len)]);
        padded.resize(half + len, 0.0);
        padded.extend((2..half + 2).map(|back| sample(len - back)));

        let mut features = vec![Self::LOG_FLOOR; self.filters.len() * frames];
        let mut input = self.fft.make_input_vec();
        let mut spectrum = self.fft.make_output_vec();
        let mut scratch = self.fft.make_scratch_vec();
        // Frames that see only padding keep the floor.
        for frame in 0..frames.min((samples.len() + half).div_ceil(Self::HOP)) {
            let windowed = padded[frame * Self::HOP..].iter().zip(&self.window);
            input.iter_mut().zip(windowed).for_each(|(into, (x, w))| *into = x * w);
            self.fft
                .process_with_scratch(&mut input, &mut spectrum, &mut scratch)
                .expect("the buffers were made by this transform");
            for (band, filter) in self.filters.iter().enumerate() {
                let bins = spectrum[filter.first_bin..].iter().zip(&filter.weights);
                let power: f32 = bins.map(|(bin, weight)| bin.norm_sqr() * weight).sum();
                features[band * frames + frame] = power.log10().max(Self::LOG_FLOOR);
            }
        }
        let floor = features.iter().copied().fold(Self::LOG_FLOOR, f32::max) - 8.0;
        features.iter_mut().for_each(|x| *x = (x.max(floor) + 4.0) / 4.0);
        features
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_transformers_feature_extractor() {
        let samples: Vec<f32> =
            (0..8000).map(|n| (0.5 * (f64::from(n).powi(2) * 1e-4).sin()) as f32).collect();
        // (bands, band, frame, value) from `WhisperFeatureExtractor` on the same chirp.
        let expected = [
            (80, 1, 0, 1.2551),
            (80, 39, 20, 1.3560),
            (80, 62, 49, 1.3225),
            (80, 79, 50, 0.0601),
            (80, 3, 2999, -0.5913),
            (128, 2, 0, 1.2634),
            (128, 62, 20, 1.3953),
            (128, 99, 49, 1.3523),
            (128, 127, 50, 0.0543),
            (128, 3, 2999, -0.5422),
        ];
        for (bands, band, frame, value) in expected {
            let found = WhisperMel::new(bands).features(&samples, 3000)[band * 3000 + frame];
            assert!((found - value).abs() < 1e-3, "band {band}, frame {frame}: {found}");
        }
    }
}
