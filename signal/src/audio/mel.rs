//! The log-mel features of the models that recognise and make speech.

use super::filterbank::{Filterbank, Window, slaney};

pub(super) const FLOOR: f64 = 1e-10;

/// `samples` with reflection padding of `half` at each end. A short clip is reflected repeatedly.
fn reflected(samples: &[f32], half: usize) -> Vec<f32> {
    let period = (2 * samples.len()).saturating_sub(2).max(1);
    let mirror = |n: usize| samples[(n % period).min(period - n % period)];
    let (before, after) =
        ((1..=half).rev().map(mirror), (samples.len()..samples.len() + half).map(mirror));
    before.chain(samples.iter().copied()).chain(after).collect()
}

/// `samples` with zeros for half a frame of `len` at each end.
pub(super) fn centred(samples: &[f32], len: usize) -> Vec<f32> {
    let silence = vec![0.0; len / 2];
    [&silence, samples, &silence].concat()
}

/// Whisper's input features.
pub struct WhisperMel(Filterbank<f32>);

impl WhisperMel {
    /// The sample rate of the input, in Hz.
    pub const RATE: u32 = 16_000;
    /// The samples from one frame to the next.
    pub const HOP: usize = 160;
    const LEN: usize = 400;

    /// Features with `bands` mel bands: 80, or 128 from large-v3 on.
    pub fn new(bands: usize) -> Self {
        Self(Filterbank::new(Self::LEN, Window::HANN, Self::RATE, slaney(bands, 0.0, 8000.0)))
    }

    /// The `[bands, frames]` features of `samples`, padded with zeros to `frames` hops.
    pub fn features(&self, samples: &[f32], frames: usize) -> Vec<f32> {
        let (bands, lowest) = (self.0.bands(), FLOOR.log10() as f32);
        let mut padded = samples.to_vec();
        padded.resize(frames * Self::HOP, 0.0);
        let padded = reflected(&padded, Self::LEN / 2);
        // Frames that see only padding keep the floor.
        let with_sound = frames.min((samples.len() + Self::LEN / 2).div_ceil(Self::HOP));
        let powers = self
            .0
            .apply(padded.windows(Self::LEN).step_by(Self::HOP).take(with_sound), |power| power);

        let mut features = vec![lowest; bands * frames];
        for (frame, powers) in powers.chunks(bands).enumerate() {
            for (band, power) in powers.iter().enumerate() {
                features[band * frames + frame] = power.log10().max(lowest);
            }
        }
        let floor = features.iter().copied().fold(lowest, f32::max) - 8.0;
        features.iter_mut().for_each(|x| *x = (x.max(floor) + 4.0) / 4.0);
        features
    }
}

/// The input features of NVIDIA's NeMo models, such as Parakeet.
pub struct NemoMel(Filterbank<f32>);

impl NemoMel {
    /// The sample rate of the input, in Hz.
    pub const RATE: u32 = 16_000;
    /// The samples from one frame to the next.
    pub const HOP: usize = 160;
    /// The length of the transform.
    pub const LEN: usize = 512;
    /// The samples in a frame's window.
    pub const WINDOW: usize = 400;
    /// The share of each sample that is taken from the next.
    pub const PREEMPHASIS: f32 = 0.97;

    /// Features with `bands` mel bands.
    pub fn new(bands: usize) -> Self {
        let window = Window::CentredHann(Self::WINDOW);
        Self(Filterbank::new(Self::LEN, window, Self::RATE, slaney(bands, 0.0, 8000.0)))
    }

    /// The `[frames, bands]` features of `samples`, each band standardized over the clip. There is a
    /// frame for each whole hop, and there must be at least two.
    pub fn features(&self, samples: &[f32]) -> Vec<f32> {
        let (bands, frames) = (self.0.bands(), samples.len() / Self::HOP);
        let mut padded = centred(samples, Self::LEN);
        for (sample, before) in
            padded[Self::LEN / 2 + 1..].iter_mut().zip(&samples[..samples.len() - 1])
        {
            *sample -= Self::PREEMPHASIS * before;
        }
        let windows = padded.windows(Self::LEN).step_by(Self::HOP).take(frames);
        let mut levels = self.0.apply(windows, |power| power);
        levels.iter_mut().for_each(|level| *level = (*level + 0.5_f32.powi(24)).ln());

        let (mut sums, mut squares) = (vec![0.0; bands], vec![0.0; bands]);
        for row in levels.chunks(bands) {
            for ((sum, square), &level) in sums.iter_mut().zip(&mut squares).zip(row) {
                *sum += f64::from(level);
                *square += f64::from(level).powi(2);
            }
        }
        let moments = sums.iter().zip(&squares).map(|(sum, square)| {
            let mean = sum / frames as f64;
            let deviation = ((square - sum * mean).max(0.0) / (frames - 1) as f64).sqrt();
            (mean as f32, deviation as f32 + 1e-5)
        });
        let moments: Vec<_> = moments.collect();
        for row in levels.chunks_mut(bands) {
            row.iter_mut()
                .zip(&moments)
                .for_each(|(x, (mean, deviation))| *x = (*x - mean) / deviation);
        }
        levels
    }
}

/// The log-mel spectrogram that SpeechT5 is trained to predict.
pub struct SpeechT5Mel(Filterbank<f64>);

impl Default for SpeechT5Mel {
    fn default() -> Self {
        Self::new()
    }
}

impl SpeechT5Mel {
    /// The sample rate of the input, in Hz.
    pub const RATE: u32 = 16_000;
    /// The number of mel bands.
    pub const BANDS: usize = 80;
    const HOP: usize = 256;
    const LEN: usize = 1024;

    /// The bands are on Slaney's scale, from 80 to 7,600 Hz.
    pub fn new() -> Self {
        Self(Filterbank::new(
            Self::LEN,
            Window::HANN,
            Self::RATE,
            slaney(Self::BANDS, 80.0, 7600.0),
        ))
    }

    /// The `[frames, bands]` features of `samples`, which must not be empty.
    pub fn features(&self, samples: &[f32]) -> Vec<f32> {
        let padded = reflected(samples, Self::LEN / 2);
        let magnitudes = self.0.apply(padded.windows(Self::LEN).step_by(Self::HOP), f64::sqrt);
        magnitudes.iter().map(|magnitude| magnitude.max(FLOOR).log10() as f32).collect()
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
