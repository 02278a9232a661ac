//! Measuring and setting how loud samples are.

use std::ops::Range;

/// The sum of squares of each `frame` samples.
pub fn energies(samples: &[f32], frame: usize) -> Vec<f32> {
    samples.chunks(frame).map(|frame| frame.iter().map(|x| x * x).sum()).collect()
}

/// The frames from the first to the last whose energy is less than so many dB `below` the highest, if any has energy.
pub fn loud_span(energies: &[f32], below: f64) -> Option<Range<usize>> {
    let floor = energies.iter().copied().fold(0.0, f32::max) * 10_f32.powf(-below as f32 / 10.0);
    let is_loud = |energy: &f32| *energy > floor;
    Some(energies.iter().position(is_loud)?..energies.iter().rposition(is_loud)? + 1)
}

/// Whether the level varies by at most 0.3 dB between tenths of a second, apart from the first and the last.
pub fn is_steady(samples: &[f32], rate: u32) -> bool {
    let [_, inner @ .., _] = &energies(samples, rate as usize / 10)[..] else { return false };
    let (low, high) =
        inner.iter().fold((f32::MAX, 0.0_f32), |(low, high), &x| (low.min(x), high.max(x)));
    inner.len() >= 3 && high <= low * 1.07
}

/// Subtracts the mean, and divides by the root of the population variance plus `epsilon`.
pub fn standardize(samples: &mut [f32], epsilon: f64) {
    let (wide, len) = (|| samples.iter().map(|&x| f64::from(x)), samples.len() as f64);
    let mean = wide().sum::<f64>() / len;
    let deviation = (wide().map(|x| (x - mean).powi(2)).sum::<f64>() / len + epsilon).sqrt();
    samples.iter_mut().for_each(|x| *x = ((f64::from(*x) - mean) / deviation) as f32);
}

/// The stretches of `samples` that are long enough for a phrase, rise and fall as speech does, and stay far
/// below the loudest sound.
pub fn soft_stretches(samples: &[f32], rate: u32) -> Vec<Range<usize>> {
    /// How much less energy a soft frame has than the loudest: 12 dB.
    const SOFTER: f32 = 16.0;
    /// The fewest frames, of a tenth of a second each.
    const FEWEST: usize = 8;
    let frame = rate as usize / 10;
    let energies = energies(samples, frame);
    let loudest = energies.iter().copied().fold(0.0, f32::max);
    let is_soft = |energy: &f32| energy * SOFTER < loudest;
    let (mut stretches, mut end) = (Vec::new(), 0);
    for run in energies.chunk_by(|a, b| is_soft(a) == is_soft(b)) {
        let start = end;
        end += run.len();
        // The frames at the ends may hold the fading of a louder neighbour.
        let [first, inner @ .., _] = run else { continue };
        let (low, high) =
            inner.iter().fold((f32::MAX, 0.0_f32), |(low, high), &x| (low.min(x), high.max(x)));
        if is_soft(first) && run.len() >= FEWEST && high > 10.0 * low {
            stretches.push(start * frame..samples.len().min(end * frame));
        }
    }
    stretches
}
