//! From the sketches of a corpus to its copies, by one sort and a look-up for each landmark.

use itertools::Itertools;

use super::sketch::FRAME_BITS;

/// The earliest recordings with a landmark that are candidates for a later one. With all of them, a
/// sound that is there a thousand times would make half a million pairs.
const HOLDERS: usize = 8;
/// The frames by which the shifts of a copy's landmarks may differ.
const SHIFT_FRAMES: i64 = 4;
/// The fewest landmarks that a copy shares at one shift.
const MIN_SHARED: usize = 4;
/// They must lie in at least three sixths of the shorter recording, so that a jingle at each end makes no copy.
const PARTS: i64 = 6;
const MIN_PARTS: usize = 3;
/// The most times that a recording is longer than its copy.
const MAX_RATIO: i64 = 3;

fn hash(landmark: u64) -> u64 {
    landmark >> FRAME_BITS
}

fn frame(landmark: u64) -> i64 {
    (landmark & ((1 << FRAME_BITS) - 1)) as i64
}

/// For each of `sketches`, the index of the first before it that is of the same recording. There are under 2²⁸ of them.
pub fn first_copies(sketches: &[&[u64]]) -> Vec<Option<usize>> {
    // Each landmark, with its sketch's index in place of its frame.
    let mut index = Vec::with_capacity(sketches.iter().map(|sketch| sketch.len()).sum());
    for (row, sketch) in (0..).zip(sketches) {
        index.extend(sketch.iter().map(|&landmark| hash(landmark) << FRAME_BITS | row));
    }
    index.sort_unstable();

    let first_copy = |(row, own): (usize, &&[u64])| {
        let holders = own.iter().flat_map(|&landmark| {
            let entries =
                index[index.partition_point(|&entry| hash(entry) < hash(landmark))..].iter();
            let entries =
                entries.take(HOLDERS).take_while(move |&&entry| hash(entry) == hash(landmark));
            entries.map(|&entry| frame(entry) as usize).filter(|&holder| holder < row)
        });
        holders.sorted().dedup().find(|&holder| is_copy(own, sketches[holder]))
    };
    sketches.iter().enumerate().map(first_copy).collect()
}

/// Whether two sketches, which share a landmark, are of one recording.
fn is_copy(a: &[u64], b: &[u64]) -> bool {
    let with_extent = |sketch| {
        let frames = <[u64]>::iter(sketch).map(|&landmark| frame(landmark));
        let (first, last) = frames.minmax().into_option().unwrap_or_default();
        (last - first + 1, first, sketch)
    };
    let (a, b) = (with_extent(a), with_extent(b));
    let ((len, first, shorter), (longer_len, _, longer)) = if a.0 <= b.0 { (a, b) } else { (b, a) };
    let shared = shorter
        .iter()
        .merge_join_by(longer, |a, b| hash(**a).cmp(&hash(**b)))
        .filter_map(|pair| pair.both());
    let shifts_and_parts = shared
        .map(|(&own, &other)| (frame(other) - frame(own), (frame(own) - first) * PARTS / len));
    let shared = shifts_and_parts.sorted().collect_vec();
    let is_spread = |start: usize| {
        let alike =
            shared[start..].iter().take_while(|(shift, _)| shift - shared[start].0 <= SHIFT_FRAMES);
        alike.clone().count() >= MIN_SHARED
            && alike.map(|(_, part)| part).unique().count() >= MIN_PARTS
    };
    longer_len <= MAX_RATIO * len && (0..shared.len()).any(is_spread)
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::*;
    use crate::copies::sketch;
    use crate::segments::Draws;

    /// So many `seconds` of swelling notes, ten in each.
    fn tune(seed: u64, seconds: usize) -> Vec<f32> {
        let (mut draws, mut samples) = (Draws::new(seed, b""), Vec::new());
        for _ in 0..10 * seconds {
            let (hertz, level) = (200.0 + 3000.0 * draws.uniform(), 0.1 + 0.4 * draws.uniform());
            let note = |n: f64| {
                level * (TAU * n / 1600.0).sin().powi(2) * (TAU * hertz * n / 8000.0).sin()
            };
            samples.extend((0..800).map(|n| note(n.into()) as f32));
        }
        samples
    }

    #[test]
    fn a_trimmed_or_quiet_copy_is_found_and_a_shared_jingle_is_not() {
        let episode = |seed| [tune(0, 4), tune(seed, 30), tune(9, 4)].concat();
        let quiet = episode(2).iter().map(|sample| sample / 30.0).collect();
        let recordings = [
            episode(1),
            episode(2),
            vec![0.0; 9000],
            quiet,
            episode(1)[8013..].into(),
            episode(1),
            tune(0, 4),
            vec![],
            vec![0.0; 9000],
        ];
        let sketches = recordings.each_ref().map(|samples| sketch(samples).unwrap());
        let found = first_copies(&sketches.each_ref().map(Vec::as_slice));
        assert_eq!(found, [None, None, None, Some(1), Some(0), Some(0), None, None, None]);
    }
}
