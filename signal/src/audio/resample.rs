//! Changing the sample rate without changing the timing.
//!
//! The filter is a sinc in a Kaiser window. It is flat to 95% of the lower Nyquist frequency, and
//! 115 dB down from 100% on. It is applied by overlap-save: a block is transformed, its spectrum is
//! filtered and cut or padded to the new rate, and that is transformed back. Blocks overlap by a
//! margin that covers the filter's reach, which is dropped. The filter is real, so two blocks go
//! through at once, as the parts of one complex signal.
//!
//! `rubato` does the same job more slowly, since half of each of its blocks is zeros. At equal quality
//! it takes 1.6 to 2 times as long. That makes a whole job of decoding to 16 kHz take 1.4 to 1.5 times
//! as long for WAV, and 1.1 to 1.2 times for FLAC, MP3 and Opus; `benches/resampling.rs` measures this.
//! It also has no Kaiser window, so it cannot give these samples, on which the bytes of resampled
//! exports and the features in stored jobs depend.

use std::f64::consts::PI;
use std::sync::Arc;

use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

/// How far the filter reaches each way, in samples of the lower rate.
const REACH: usize = 160;
/// The filter's cutoff, as a share of the lower Nyquist frequency.
const CUTOFF: f64 = 0.975;
/// The shape parameter of the Kaiser window.
const BETA: f64 = 12.3;

/// A streaming mono resampler. Output sample `n` stands at the same time as input `n * from / to`,
/// and `len` samples in give `ceil(len * to / from)` out.
pub struct Resampler {
    /// `None` when the rates are equal.
    filter: Option<Filter>,
    /// The input from the start of the next block's margin.
    waiting: Vec<f32>,
}

impl Resampler {
    /// A resampler from the rate `from` to the rate `to`, in Hz.
    pub fn new(from: u32, to: u32) -> Self {
        let filter = (from != to).then(|| Filter::new(from as usize, to as usize));
        Self { waiting: vec![0.0; filter.as_ref().map_or(0, |filter| filter.from.margin)], filter }
    }

    /// Takes `input`, and appends the samples that are ready to `output`.
    pub fn push(&mut self, input: &[f32], output: &mut Vec<f32>) {
        let Some(filter) = &mut self.filter else { return output.extend_from_slice(input) };
        self.waiting.extend_from_slice(input);
        let (step, margins) = (2 * filter.from.hop(), 2 * filter.from.margin);
        let pairs = self.waiting.len().saturating_sub(margins) / step;
        for pair in 0..pairs {
            filter.apply(&self.waiting[pair * step..], output);
        }
        self.waiting.drain(..pairs * step);
    }

    /// Appends the remaining samples to `output`.
    pub fn finish(mut self, output: &mut Vec<f32>) {
        let Some(Filter { from, to, .. }) = &self.filter else { return };
        let left = self.waiting.len() - from.margin;
        let end =
            output.len() + (left as u64 * to.margin as u64).div_ceil(from.margin as u64) as usize;
        self.waiting.resize(left.next_multiple_of(2 * from.hop()) + 2 * from.margin, 0.0);
        self.push(&[], output);
        output.truncate(end);
    }
}

/// The low-pass filter, with the transforms from the input rate and to the output rate.
struct Filter {
    from: Transform,
    to: Transform,
    /// The filter's gain in each bin from 0 Hz up to the lower Nyquist frequency.
    gains: Vec<f32>,
    scratch: Vec<Complex32>,
}

/// An FFT and its block of values, at one of the two rates.
struct Transform {
    fft: Arc<dyn Fft<f32>>,
    values: Vec<Complex32>,
    margin: usize,
}

impl Transform {
    fn new(fft: Arc<dyn Fft<f32>>, margin: usize) -> Self {
        Self { values: vec![Complex32::ZERO; fft.len()], fft, margin }
    }

    /// The length between the margins.
    fn hop(&self) -> usize {
        self.values.len() - 2 * self.margin
    }

    fn transform(&mut self, scratch: &mut Vec<Complex32>) {
        scratch.resize(scratch.len().max(self.fft.get_inplace_scratch_len()), Complex32::ZERO);
        self.fft.process_with_scratch(&mut self.values, scratch);
    }
}

impl Filter {
    fn new(from: usize, to: usize) -> Self {
        // A margin lasts a whole number of samples at both rates, which for odd ones is a second.
        let common = gcd(from, to);
        let periods = REACH.div_ceil(from.min(to) / common);
        let [from, to] = [from, to].map(|rate| rate / common * periods);
        let margins = if from.max(to) > 4096 { 4 } else { 8 };

        let mut planner = FftPlanner::new();
        let mut from = Transform::new(planner.plan_fft_forward(margins * from), from);
        let mut to = Transform::new(planner.plan_fft_inverse(margins * to), to);
        // The taps are even, so either direction gives their spectrum.
        let lower = if from.margin < to.margin { &mut from } else { &mut to };
        let (len, mut scratch) = (lower.values.len(), Vec::new());
        for n in 0..=REACH {
            lower.values[n] = (tap(n as f64) as f32).into();
            lower.values[(len - n) % len] = lower.values[n];
        }
        lower.transform(&mut scratch);
        let mut gains: Vec<_> = lower.values[..len / 2].iter().map(|gain| gain.re).collect();
        gains.iter_mut().for_each(|gain| *gain /= from.values.len() as f32);
        Self { from, to, gains, scratch }
    }

    /// Resamples the two blocks at the start of `input`.
    fn apply(&mut self, input: &[f32], output: &mut Vec<f32>) {
        let Self { from, to, gains, scratch } = self;
        let parts = input.iter().zip(&input[from.hop()..]);
        for (value, (&first, &second)) in from.values.iter_mut().zip(parts) {
            *value = Complex32::new(first, second);
        }
        from.transform(scratch);

        to.values.fill(Complex32::ZERO);
        for ((new, old), gain) in to.values.iter_mut().zip(&from.values).zip(&*gains) {
            *new = old * gain;
        }
        let negative = to.values.iter_mut().rev().zip(from.values.iter().rev());
        for ((new, old), gain) in negative.zip(&gains[1..]) {
            *new = old * gain;
        }
        to.transform(scratch);

        let kept = &to.values[to.margin..][..to.hop()];
        output.extend(kept.iter().map(|value| value.re));
        output.extend(kept.iter().map(|value| value.im));
    }
}

/// The filter, `n` samples of the lower rate from its middle.
fn tap(n: f64) -> f64 {
    let sinc = if n == 0.0 { CUTOFF } else { (PI * CUTOFF * n).sin() / (PI * n) };
    sinc * bessel(BETA * (1.0 - (n / REACH as f64).powi(2)).sqrt()) / bessel(BETA)
}

/// The modified Bessel function I₀, by as much of its series as [`BETA`] needs.
fn bessel(x: f64) -> f64 {
    (1..=24).rev().fold(1.0, |rest, k| 1.0 + rest * (x / f64::from(2 * k)).powi(2))
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resample(samples: &[f32], from: u32, to: u32) -> Vec<f32> {
        let (mut resampler, mut output) = (Resampler::new(from, to), Vec::new());
        resampler.push(samples, &mut output);
        resampler.finish(&mut output);
        output
    }

    fn tone(hertz: f64, rate: u32, len: usize) -> Vec<f32> {
        let step = std::f64::consts::TAU * hertz / f64::from(rate);
        (0..len).map(|n| (n as f64 * step).sin() as f32).collect()
    }

    fn largest(values: impl Iterator<Item = f32>) -> f32 {
        values.map(f32::abs).fold(0.0, f32::max)
    }

    #[test]
    fn a_tone_keeps_its_level_and_phase_between_any_rates() {
        let rates = [1_000, 8_000, 11_025, 16_000, 22_050, 22_051, 44_100, 48_000, 192_000];
        for (from, to) in rates.into_iter().flat_map(|rate| [(rate, 16_000), (16_000, rate)]) {
            for share in [0.01, 0.5, 0.95] {
                let hertz = share * f64::from(from.min(to)) / 2.0;
                // Long enough to cross from one pair of blocks to the next.
                let output = resample(&tone(hertz, from, 5 * from as usize), from, to);
                assert_eq!(output.len(), 5 * to as usize);
                let expected = tone(hertz, to, output.len());
                let middle = to as usize / 4..output.len() - to as usize / 4;
                let worst = largest(middle.map(|n| output[n] - expected[n]));
                assert!(worst < 1e-5, "{hertz} Hz from {from} to {to}: off by {worst}");
            }
        }
    }

    #[test]
    fn sound_above_the_new_nyquist_frequency_is_115_decibels_down() {
        // The worst is just above it.
        for hertz in (8_001..8_100).step_by(3).chain([9_000, 22_000]).map(f64::from) {
            let output = resample(&tone(hertz, 44_100, 44_100), 44_100, 16_000);
            let left = largest(output[REACH..16_000 - REACH].iter().copied());
            assert!(20.0 * left.log10() < -115.0, "{hertz} Hz: {left}");
        }
    }

    #[test]
    fn the_ends_are_those_of_a_clip_amid_silence() {
        // A margin is 441 samples in and 160 out, and a pair of blocks moves on by twelve.
        for len in [0, 1, 440, 441, 442, 5_291, 5_292, 5_293, 5_732, 5_733, 30_000] {
            let clip = tone(440.0, 44_100, len);
            let output = resample(&clip, 44_100, 16_000);
            assert_eq!(output.len(), (len * 160).div_ceil(441));
            let amid = resample(&[&[0.0; 441], &*clip, &[0.0; 441]].concat(), 44_100, 16_000);
            assert!(largest(output.iter().zip(&amid[160..]).map(|(a, b)| a - b)) < 1e-5, "{len}");
        }
    }

    #[test]
    fn streaming_equals_one_call() {
        let input = tone(440.0, 44_100, 50_001);
        let mut output = Vec::new();
        let mut resampler = Resampler::new(44_100, 16_000);
        input.chunks(777).for_each(|piece| resampler.push(piece, &mut output));
        resampler.finish(&mut output);
        assert_eq!(output, resample(&input, 44_100, 16_000));
        assert_eq!(output.len(), 18_141);
    }
}
