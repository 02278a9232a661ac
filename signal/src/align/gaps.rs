//! Which two words each pause lies between.
//!
//! A voice activity detector knows just where a pause is. A recogniser knows the words, but its times may be
//! out by a word, and it often counts a pause as part of one. Punctuation settles the doubtful cases.

use itertools::{Itertools, chain};

use super::heard::HeardWord;
use super::source::Break;
use crate::segments::Segment;

/// The words on each side of a pause's own time among which its place is sought.
const NEARBY: usize = 2;
/// Each grade of punctuation draws a pause from so many seconds further away.
const PULL: f64 = 0.12;

/// The pauses between two words. If there are several, no word was heard for the sound between them.
#[derive(Clone, Copy)]
pub(super) struct Gap {
    pub first: Segment,
    pub last: Segment,
}

/// The gap before each of `words` and after the last, where the `speech` has one. `breaks` has the text's punctuation there.
pub(super) fn between(
    words: &[HeardWord<'_>],
    breaks: &[Break],
    speech: &[Segment],
) -> Vec<Option<Gap>> {
    let edges = speech.iter().flat_map(|speech| [speech.start, speech.end]);
    let mut pauses = chain!([f64::NEG_INFINITY], edges, [f64::INFINITY])
        .tuples()
        .map(|(start, end)| Segment { start, end })
        .collect_vec();
    if speech.is_empty() {
        pauses.push(pauses[0]);
    }
    let (mut gaps, mut earliest) = (vec![None::<Gap>; words.len() + 1], 0);
    for (n, &pause) in pauses.iter().enumerate() {
        let overlap = |at: usize| {
            let start =
                at.checked_sub(1).map_or(f64::NEG_INFINITY, |before| words[before].seconds.end);
            let end = words.get(at).map_or(f64::INFINITY, |after| after.seconds.start);
            end.min(pause.end) - start.max(pause.start)
        };
        let fit = |&at: &usize| overlap(at) + PULL * f64::from(breaks[at] as u8);
        let [from, to] = [pause.start, pause.end]
            .map(|time| words.partition_point(|word| word.seconds.end < time));
        let places = earliest.max(from.saturating_sub(NEARBY))..=words.len().min(to + NEARBY);
        earliest = match n {
            0 => 0,
            _ if n + 1 == pauses.len() => words.len(),
            _ => places.max_by(|a, b| fit(a).total_cmp(&fit(b))).unwrap_or(earliest),
        };
        gaps[earliest].get_or_insert(Gap { first: pause, last: pause }).last = pause;
    }
    gaps
}
