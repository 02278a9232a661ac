//! Merging speech into chunks that end where the speaker changes.

use itertools::Itertools;

use super::turn::{Floor, Turn, flatten};
use crate::segments::{MergeRules, Segment, merge, within};

/// A part of a segment between changes of speaker stays with its neighbour, if it has fewer
/// seconds. The two models' boundaries differ by that much.
const SLIVER: f64 = 0.25;

/// A chunk in which one speaker has the floor.
#[derive(Debug, PartialEq)]
pub struct SpeakerChunk {
    /// From the start of the chunk's first speech to the end of its last.
    pub span: Segment,
    /// Who has the floor. It is `None` only if there were no turns.
    pub speaker: Option<usize>,
    /// The parts of `span` in which several people talk.
    pub overlaps: Vec<Segment>,
}

/// Merges `speech` by `rules`, but never across a change of speaker in `turns`. No speech is left out for lack of a turn.
pub fn chunks_by_speaker(
    speech: &[Segment],
    turns: &[Turn],
    rules: &MergeRules,
) -> Vec<SpeakerChunk> {
    let floor = Floor::new(turns);
    let divide = |&segment: &Segment| {
        floor.divide(segment).coalesce(|(first, before), (second, after)| {
            let both = Segment { start: first.start, end: second.end };
            match (first.seconds() < SLIVER, second.seconds() < SLIVER) {
                (_, true) => Ok((both, before)),
                (true, false) => Ok((both, after)),
                (false, false) => Err(((first, before), (second, after))),
            }
        })
    };
    let (parts, changes): (Vec<_>, Vec<_>) = speech.iter().flat_map(divide).unzip();
    let overlaps = flatten(turns).into_iter().filter(|(_, alone)| alone.is_none());
    let overlaps = overlaps.map(|(span, _)| span).collect_vec();

    let chunks = merge(&parts, |part| changes[part], rules, None).into_iter().map(|chunk| {
        let span = chunk.span;
        let speaker = floor.holder(changes[chunk.segments[0]]);
        SpeakerChunk { span, speaker, overlaps: within(&overlaps, span).collect() }
    });
    chunks.collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_speech_is_lost_or_doubled_whatever_the_turns(
            lengths in prop::collection::vec((0.1..3.0, 0.1..20.0), 0..12),
            turns in prop::collection::vec((0.0..150.0, 0.0..15.0, 0..3_usize), 0..20),
        ) {
            let speech = lengths.iter().scan(0.0, |end, (pause, seconds)| {
                let start = *end + pause;
                *end = start + seconds;
                Some(Segment { start, end: *end })
            }).collect_vec();
            let turns = turns.iter().map(|&(start, seconds, speaker)| {
                Turn { span: Segment { start, end: start + seconds }, speaker }
            }).collect_vec();
            let rules = MergeRules { max_seconds: 28.0, min_seconds: 0.0, max_gap: 0.0, split_over: 30.0 };
            let spans = chunks_by_speaker(&speech, &turns, &rules).iter().map(|chunk| chunk.span).collect_vec();
            let joined = spans.into_iter().coalesce(|a, b| match a.end == b.start {
                true => Ok(Segment { end: b.end, ..a }),
                false => Err((a, b)),
            });
            prop_assert_eq!(joined.collect_vec(), speech);
        }
    }
}
