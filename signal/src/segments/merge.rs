//! Merging speech segments into chunks that fill a model's window.

use super::{Draws, Segment};

/// How segments become chunks. Times are seconds.
#[derive(Clone, Copy, Debug)]
pub struct MergeRules {
    /// The longest chunk. A segment that would make a chunk longer starts a new one.
    pub max_seconds: f64,
    /// The shortest chunk that is kept.
    pub min_seconds: f64,
    /// The longest pause within a chunk.
    pub max_gap: f64,
    /// A single segment longer than this is split evenly.
    pub split_over: f64,
}

/// Segments joined, with the pauses between them.
#[derive(Clone, Debug, PartialEq)]
pub struct Chunk {
    /// From the start of the chunk's first segment to the latest end.
    pub span: Segment,
    /// The segments that the chunk is made of, as indices into the caller's list.
    pub segments: Vec<usize>,
}

/// Merges `segments`, which may be unsorted and may overlap. Segments of different `speaker`s never merge.
///
/// With `draws`, each segment has an even chance of being held to a random 5% to 100% of `max_seconds`.
pub fn merge<S: PartialEq>(
    segments: &[Segment],
    speaker: impl Fn(usize) -> S,
    rules: &MergeRules,
    mut draws: Option<Draws>,
) -> Vec<Chunk> {
    let mut pieces: Vec<(usize, Segment)> = segments
        .iter()
        .enumerate()
        .flat_map(|(index, &segment)| {
            split_evenly(segment, rules.split_over).map(move |piece| (index, piece))
        })
        .collect();
    pieces.sort_by(|(_, a), (_, b)| a.start.total_cmp(&b.start));

    let mut chunks: Vec<Chunk> = Vec::new();
    for (index, piece) in pieces {
        let share = draws.as_mut().map_or(1.0, |draws| {
            if draws.uniform() < 0.5 { 0.05 + 0.95 * draws.uniform() } else { 1.0 }
        });
        let rules = MergeRules { max_seconds: rules.max_seconds * share, ..*rules };
        match chunks.last_mut().filter(|open| {
            speaker(open.segments[0]) == speaker(index) && fits(open.span, piece, &rules)
        }) {
            Some(open) => {
                open.span.end = open.span.end.max(piece.end);
                open.segments.push(index);
                open.segments.dedup();
            }
            None => chunks.push(Chunk { span: piece, segments: vec![index] }),
        }
    }
    chunks.retain(|chunk| chunk.span.seconds() >= rules.min_seconds);
    chunks
}

fn fits(open: Segment, next: Segment, rules: &MergeRules) -> bool {
    let inside = next.start < open.end && next.end <= open.end;
    inside || (next.end - open.start <= rules.max_seconds && next.start - open.end <= rules.max_gap)
}

fn split_evenly(segment: Segment, limit: f64) -> impl Iterator<Item = Segment> {
    let count = ((segment.seconds() / limit).ceil() as usize).max(1);
    let edge = move |n: usize| {
        if n == count {
            segment.end
        } else {
            segment.start + segment.seconds() * n as f64 / count as f64
        }
    };
    (0..count).map(move |n| Segment { start: edge(n), end: edge(n + 1) })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const RULES: MergeRules = MergeRules {
        max_seconds: 28.0,
        min_seconds: 0.0,
        max_gap: f64::INFINITY,
        split_over: 30.0,
    };

    fn spans(segments: &[(f64, f64)], rules: MergeRules) -> Vec<(f64, f64)> {
        let segments: Vec<_> =
            segments.iter().map(|&(start, end)| Segment { start, end }).collect();
        merge(&segments, |_| (), &rules, None)
            .iter()
            .map(|chunk| (chunk.span.start, chunk.span.end))
            .collect()
    }

    #[test]
    fn follows_the_whisperspeech_rule() {
        let segments = [(0.0, 10.0), (12.0, 27.0), (27.5, 29.0), (40.0, 69.5)];
        assert_eq!(spans(&segments, RULES), [(0.0, 27.0), (27.5, 29.0), (40.0, 69.5)]);
        assert_eq!(spans(&[(0.0, 10.0), (12.0, 28.0)], RULES), [(0.0, 28.0)]);
        assert_eq!(spans(&[], RULES), []);
    }

    #[test]
    fn sorts_and_absorbs_overlaps() {
        let segments = [(40.0, 69.5), (5.0, 12.0), (68.5, 69.0), (0.0, 10.0), (1.0, 2.0)];
        assert_eq!(spans(&segments, RULES), [(0.0, 12.0), (40.0, 69.5)]);
    }

    #[test]
    fn honours_max_gap_and_min_seconds() {
        let rules = MergeRules { max_gap: 2.0, min_seconds: 1.0, ..RULES };
        let segments = [(0.0, 1.0), (3.0, 4.0), (7.0, 7.5), (10.0, 11.0)];
        assert_eq!(spans(&segments, rules), [(0.0, 4.0), (10.0, 11.0)]);
    }

    #[test]
    fn splits_a_long_segment_evenly_unless_told_not_to() {
        assert_eq!(spans(&[(10.0, 76.0)], RULES), [(10.0, 32.0), (32.0, 54.0), (54.0, 76.0)]);
        let whole = MergeRules { split_over: f64::INFINITY, ..RULES };
        assert_eq!(spans(&[(10.0, 76.0)], whole), [(10.0, 76.0)]);
    }

    /// Up to 30 segments in ten minutes, in any order, each with one of two speakers.
    fn turns() -> impl Strategy<Value = (Vec<Segment>, Vec<bool>)> {
        let segment =
            (0.0..600.0, 0.0..70.0).prop_map(|(start, len)| Segment { start, end: start + len });
        prop::collection::vec((segment, any::<bool>()), 0..30)
            .prop_map(|turns| turns.into_iter().unzip())
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_speech_is_lost_and_no_chunk_is_too_long(
            (segments, speakers) in turns(),
            max_seconds in 1.0..30.0,
            max_gap in 0.0..20.0,
        ) {
            let rules = MergeRules { max_seconds, max_gap, split_over: max_seconds, ..RULES };
            let chunks = merge(&segments, |at| speakers[at], &rules, None);
            prop_assert!(chunks.is_sorted_by_key(|chunk| chunk.span.start));
            for Chunk { span, segments } in &chunks {
                prop_assert!(span.seconds() <= max_seconds + 1e-9);
                prop_assert!(segments.iter().all(|&at| speakers[at] == speakers[segments[0]]));
            }
            for (at, segment) in segments.iter().enumerate() {
                let its = chunks.iter().filter(|chunk| chunk.segments.contains(&at));
                let reached = its.fold(segment.start, |reached, Chunk { span, .. }| {
                    if span.start <= reached { reached.max(span.end) } else { reached }
                });
                prop_assert!(reached >= segment.end, "{segment:?} is covered up to {reached}");
            }
        }

        #[test]
        fn the_order_of_the_segments_does_not_matter((mut segments, _) in turns()) {
            let spans = |segments: &[Segment]| -> Vec<_> {
                merge(segments, |_| (), &RULES, None).iter().map(|chunk| chunk.span).collect()
            };
            let first = spans(&segments);
            segments.reverse();
            prop_assert_eq!(spans(&segments), first);
        }
    }
}
