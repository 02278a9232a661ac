//! From samples to landmarks.

use std::collections::BTreeMap;
use std::f32::consts::PI;
use std::io;
use std::ops::Range;

use itertools::Itertools;
use realfft::RealFftPlanner;
use twox_hash::XxHash3_64;

use crate::audio::Samples;

/// The sample rate that a sketch is made at, in Hz. Telephones and low bit rates keep what it holds.
pub const SKETCH_RATE: u32 = 8000;
/// The low bits of a landmark, which hold its frame. The others are its hash.
pub(super) const FRAME_BITS: u32 = 28;
/// The most landmarks in a sketch. Those with the lowest hashes are kept, so that copies keep the same ones.
const LANDMARKS: usize = 256;

/// Frames are 64 ms long and 8 ms apart. So close, it hardly matters where a copy starts.
const LEN: usize = 512;
const HOP: usize = 64;
/// The bins in which peaks are looked for: 125 to 3,500 Hz.
const BINS: Range<usize> = 8..224;
/// A peak is the largest within so many frames and bins.
const PEAK_FRAMES: usize = 6;
const PEAK_BINS: usize = 10;
/// It is also within 40 dB of the loudest within half a second, because a codec keeps no more.
const LOUDEST_FRAMES: usize = 60;
const FLOOR: f32 = 1e-4;
/// The power of a tone of one step of 16 bits, under which there is only rounding.
const SILENCE: f32 = 1.5e-5;
/// A landmark is a peak and three of the strongest that follow it by so many frames.
const FOLLOWING: Range<usize> = 4..65;
const STRONGEST: usize = 5;
/// The frames that a landmark does not tell apart in the distances between its peaks.
const DISTANCE_STEP: usize = 4;
/// The frames whose spectra are held at a time.
const BLOCK: usize = 2048;

struct Peak {
    frame: usize,
    bin: usize,
    power: f32,
}

/// The landmarks of `samples`, in rising order. Silence, and a clip of under about a second, have few or none.
pub fn sketch(samples: &dyn Samples) -> io::Result<Vec<u64>> {
    let (peaks, mut kept) = (peaks(samples)?, BTreeMap::new());
    for (n, first) in peaks.iter().enumerate() {
        let following =
            peaks[n..].iter().take_while(|peak| peak.frame - first.frame < FOLLOWING.end);
        let following = following.filter(|peak| FOLLOWING.contains(&(peak.frame - first.frame)));
        let strongest = following.k_largest_by(STRONGEST, |a, b| a.power.total_cmp(&b.power));
        for (a, b, c) in strongest.sorted_by_key(|peak| (peak.bin, peak.frame)).tuple_combinations()
        {
            let shape = [first, a, b, c]
                .map(|peak| [peak.bin as u8, ((peak.frame - first.frame) / DISTANCE_STEP) as u8]);
            kept.entry(XxHash3_64::oneshot(shape.as_flattened()) >> FRAME_BITS)
                .or_insert(first.frame as u64);
            if kept.len() > LANDMARKS {
                kept.pop_last();
            }
        }
    }
    Ok(kept
        .into_iter()
        .map(|(hash, frame)| hash << FRAME_BITS | frame & ((1 << FRAME_BITS) - 1))
        .collect())
}

/// The peaks of the spectrogram, in the order of their frames.
fn peaks(samples: &dyn Samples) -> io::Result<Vec<Peak>> {
    let frames = (samples.count() + HOP).saturating_sub(LEN) / HOP;
    let around =
        |at: usize, reach: usize, len: usize| at.saturating_sub(reach)..len.min(at + reach + 1);
    let mut peaks = Vec::new();
    for start in (0..frames).step_by(BLOCK) {
        let held = start.saturating_sub(LOUDEST_FRAMES)..frames.min(start + BLOCK + LOUDEST_FRAMES);
        let spectra = spectra(&samples.read(held.start * HOP..(held.end - 1) * HOP + LEN)?);
        let loudest = spectra.iter().map(|powers| largest(powers)).collect_vec();
        for row in (start..frames.min(start + BLOCK)).map(|frame| frame - held.start) {
            let floor =
                SILENCE.max(FLOOR * largest(&loudest[around(row, LOUDEST_FRAMES, held.len())]));
            for (bin, &power) in
                spectra[row].iter().enumerate().filter(|(_, power)| **power > floor)
            {
                let is_largest = |other: usize| {
                    spectra[other][around(bin, PEAK_BINS, BINS.len())]
                        .iter()
                        .all(|&other| other <= power)
                };
                if is_largest(row) && around(row, PEAK_FRAMES, held.len()).all(is_largest) {
                    peaks.push(Peak { frame: held.start + row, bin, power });
                }
            }
        }
    }
    Ok(peaks)
}

fn largest(values: &[f32]) -> f32 {
    values.iter().copied().fold(0.0, f32::max)
}

/// The power in each of [`BINS`], for each frame of `samples`.
fn spectra(samples: &[f32]) -> Vec<Vec<f32>> {
    let fft = RealFftPlanner::new().plan_fft_forward(LEN);
    let taper = (0..LEN).map(|n| (PI * n as f32 / LEN as f32).sin().powi(2)).collect_vec();
    let (mut input, mut output) = (fft.make_input_vec(), fft.make_output_vec());
    let spectrum = |frame: &[f32]| {
        input.iter_mut().set_from(frame.iter().zip(&taper).map(|(x, taper)| x * taper));
        fft.process(&mut input, &mut output).expect("the buffers were made by this transform");
        output[BINS].iter().map(|bin| bin.norm_sqr()).collect()
    };
    samples.windows(LEN).step_by(HOP).map(spectrum).collect()
}
