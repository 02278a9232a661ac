//! Changing the sample rate without changing the timing.

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler as _, WindowFunction};

/// Input frames per transform, at least. Longer blocks have a cut-off closer to Nyquist.
const BLOCK: usize = 1024;

/// A streaming mono resampler. Output sample `n` stands at the same time as input `n * from / to`,
/// and `len` samples in give `ceil(len * to / from)` out.
pub struct Resampler {
    /// `None` when the rates are equal.
    fft: Option<Fft<f32>>,
    from: u64,
    to: u64,
    waiting: Vec<f32>,
    delay_left: usize,
    taken: u64,
    given: u64,
}

impl Resampler {
    pub fn new(from: u32, to: u32) -> Self {
        let fft = (from != to).then(|| {
            // The delay is half a block. An even number of periods makes that a whole sample.
            let two_periods = 2 * (from / gcd(from, to)) as usize;
            let block = BLOCK.next_multiple_of(two_periods);
            let window = WindowFunction::BlackmanHarris2;
            Fft::new_custom(from as usize, to as usize, block, 1, 1, window, FixedSync::Both)
                .expect("rates are checked to be positive where they are read")
        });
        let delay_left = fft.as_ref().map_or(0, Fft::output_delay);
        let (from, to) = (from.into(), to.into());
        Self { fft, from, to, waiting: Vec::new(), delay_left, taken: 0, given: 0 }
    }

    /// Takes `input`, and appends the samples that are ready to `output`.
    pub fn push(&mut self, input: &[f32], output: &mut Vec<f32>) {
        self.taken += input.len() as u64;
        self.process(input, output);
    }

    /// Appends the remaining samples to `output`.
    pub fn finish(mut self, output: &mut Vec<f32>) {
        let due = (self.taken * self.to).div_ceil(self.from);
        while self.given < due {
            self.process(&[0.0; BLOCK], output);
        }
        output.truncate(output.len() - (self.given - due) as usize);
    }

    fn process(&mut self, input: &[f32], output: &mut Vec<f32>) {
        let before = output.len();
        if let Some(fft) = &mut self.fft {
            self.waiting.extend_from_slice(input);
            let (len_in, len_out) = (fft.input_frames_next(), fft.output_frames_next());
            for block in self.waiting.chunks_exact(len_in) {
                let start = output.len();
                output.resize(start + len_out, 0.0);
                let sized = "the buffers have the sizes the resampler asked for";
                let block = InterleavedSlice::new(block, 1, len_in).expect(sized);
                let mut into =
                    InterleavedSlice::new_mut(&mut output[start..], 1, len_out).expect(sized);
                fft.process_into_buffer(&block, &mut into, None).expect(sized);
                let delay = self.delay_left.min(len_out);
                output.drain(start..start + delay);
                self.delay_left -= delay;
            }
            self.waiting.drain(..self.waiting.len() / len_in * len_in);
        } else {
            output.extend_from_slice(input);
        }
        self.given += (output.len() - before) as u64;
    }
}

fn gcd(a: u32, b: u32) -> u32 {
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

    #[test]
    fn a_tone_keeps_its_phase_and_length_at_every_rate() {
        for from in [8_000, 11_025, 16_000, 22_050, 22_051, 44_100, 48_000, 192_000] {
            let output = resample(&tone(1000.0, from, from as usize), from, 16_000);
            assert_eq!(output.len(), 16_000);
            let expected = tone(1000.0, 16_000, 16_000);
            let worst = (4000..12_000).map(|n| (output[n] - expected[n]).abs()).fold(0.0, f32::max);
            assert!(worst < 1e-3, "{from} Hz: off by {worst}");
        }
    }

    #[test]
    fn sound_above_the_new_nyquist_frequency_is_removed() {
        let output = resample(&tone(9000.0, 44_100, 44_100), 44_100, 16_000);
        assert!(output[2000..14_000].iter().all(|sample| sample.abs() < 1e-3));
    }

    #[test]
    fn streaming_equals_one_call() {
        let input = tone(440.0, 44_100, 10_001);
        let mut output = Vec::new();
        let mut resampler = Resampler::new(44_100, 16_000);
        input.chunks(777).for_each(|piece| resampler.push(piece, &mut output));
        resampler.finish(&mut output);
        assert_eq!(output, resample(&input, 44_100, 16_000));
        assert_eq!(output.len(), 3629);
    }
}
