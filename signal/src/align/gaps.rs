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
/// A pause that is shorter than so many seconds is drawn less.
const FULL_PULL: f64 = 0.25;
/// What it costs, in seconds, to take a sound for no word although the recogniser has one there.
const SHARING: f64 = 1.0;
/// The most places that are tried for one pause, in which a recogniser may have made up many words.
const MOST_PLACES: usize = 32;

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
    let between = |at: usize| Segment {
        start: at.checked_sub(1).map_or(f64::NEG_INFINITY, |before| words[before].seconds.end),
        end: words.get(at).map_or(f64::INFINITY, |after| after.seconds.start),
    };
    let overlap = |a: Segment, b: Segment| a.end.min(b.end) - a.start.max(b.start);

    // For each pause, the best way to give it each place near it.
    let mut ways = vec![vec![Way { at: 0, fit: 0.0, before: 0 }]];
    for (n, (&earlier, &pause)) in pauses.iter().tuple_windows().enumerate() {
        let [from, to] = [pause.start, pause.end]
            .map(|time| words.partition_point(|word| word.seconds.end < time));
        let is_last = n + 2 == pauses.len();
        let first =
            if is_last { words.len() } else { from.saturating_sub(NEARBY).max(ways[n][0].at) };
        let sound = Segment { start: earlier.end, end: pause.start };
        let way = |at: usize| {
            // Two pauses share a place only if no word was heard in the sound between them.
            let sharing =
                if overlap(sound, between(at)) < sound.seconds() / 2.0 { SHARING } else { 0.0 };
            let befores = ways[n].iter().enumerate().filter(|(_, way)| way.at <= at);
            let fits = befores
                .map(|(before, way)| (way.fit - if way.at == at { sharing } else { 0.0 }, before));
            let (fit, before) = fits.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
            let pull = PULL * f64::from(breaks[at] as u8) * (pause.seconds() / FULL_PULL).min(1.0);
            Way {
                at,
                fit: fit + if is_last { 0.0 } else { overlap(pause, between(at)) + pull },
                before,
            }
        };
        let places = (first..=words.len().min(to + NEARBY).max(first)).take(MOST_PLACES);
        ways.push(places.map(way).collect());
    }

    let (mut gaps, mut chosen) = (vec![None::<Gap>; words.len() + 1], 0);
    for (ways, &pause) in ways.iter().zip(&pauses).rev() {
        gaps[ways[chosen].at].get_or_insert(Gap { first: pause, last: pause }).first = pause;
        chosen = ways[chosen].before;
    }
    gaps
}

/// A place for a pause: before the word `at`.
struct Way {
    at: usize,
    /// How well it and all earlier pauses fit their places, in seconds.
    fit: f64,
    /// Which way of the pause before it this follows.
    before: usize,
}
