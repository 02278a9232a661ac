//! The places at which a recording can be cut between two words, and the choice among them.

use itertools::Itertools;

use super::gaps::Gap;
use super::source::{Break, Source};
use crate::segments::Segment;

/// How long clips may be, in seconds.
pub struct ClipRules {
    /// Shorter sentences are joined to their neighbours.
    pub min_seconds: f64,
    /// Longer sentences are cut at their punctuation and pauses.
    pub max_seconds: f64,
}

/// Why a clip is no good, whatever is said in it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    /// It is speech for which no passage was found.
    NotInText,
    /// It is speech in which no word was heard.
    NoWords,
    /// The reader starts or stops where the text has no punctuation.
    PartialSentence,
    /// Other speech runs into one of its ends.
    NoPause,
    /// It has no neighbour to be joined to.
    TooShort,
    /// It has no pause to be cut in.
    TooLong,
}

/// A place between two words of the text at which one clip can end, and another start.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    /// The word of the text after it.
    pub word: usize,
    /// When the clip before it ends, and when the one after it starts.
    pub end: f64,
    pub start: f64,
    /// The seconds of silence there.
    pub pause: f64,
}

impl Cut {
    /// The cut in a `gap` that comes before that `word` of the text. Each clip keeps at most so many seconds of its `silence`.
    pub fn in_gap(word: usize, Gap { first, last }: Gap, silence: f64) -> Self {
        let padding = |pause: Segment| silence.min(pause.seconds() / 2.0);
        let (end, start) = (first.start + padding(first), last.end - padding(last));
        Self { word, end, start: start.max(0.0), pause: last.end - first.start }
    }
}

impl ClipRules {
    /// What is wrong with the length of a clip between two cuts, if anything is.
    pub(super) fn flaw(&self, from: Cut, to: Cut) -> Option<Flaw> {
        match to.end - from.start {
            seconds if seconds < self.min_seconds => Some(Flaw::TooShort),
            seconds if seconds > self.max_seconds => Some(Flaw::TooLong),
            _ => None,
        }
    }

    /// The clips between the first and the last of `cuts` that lose the least speech, and leave the sentences of `text`
    /// whole and apart. Each is the positions of its two cuts, by which `is_lost` is asked about it too.
    pub(super) fn divide(
        &self,
        text: &Source,
        cuts: &[Cut],
        is_lost: impl Fn(usize, usize) -> bool,
    ) -> Vec<(usize, usize)> {
        // A price is the seconds of speech that are as bad to lose.
        let price = |cut: Cut| match text.breaks[cut.word] {
            Break::Sentence => -cut.pause.min(0.5),
            _ if !text.is_punctuated => 0.5 - cut.pause.min(1.0),
            Break::Clause => 2.5 - cut.pause.min(1.0),
            Break::Phrase => 5.0 - cut.pause.min(1.0),
            Break::None => 20.0 - cut.pause.min(1.0),
        };
        let mut best = vec![(0.0, 0)];
        for to in 1..cuts.len() {
            let seconds = |from: usize| cuts[to].end - cuts[from].start;
            let fits = |&from: &usize| from + 1 == to || seconds(from) <= self.max_seconds;
            let total = |from: usize| {
                let lost = if is_lost(from, to) { 1.0 + seconds(from).max(0.0) } else { 0.0 };
                (best[from].0 + lost + price(cuts[to]), from)
            };
            let ways = (0..to).rev().take_while(fits).map(total);
            best.push(ways.min_by(|a: &(f64, usize), b| a.0.total_cmp(&b.0)).unwrap_or_default());
        }
        let chosen =
            std::iter::successors(Some(cuts.len() - 1), |&to| (to > 0).then(|| best[to].1));
        chosen.collect_vec().into_iter().rev().tuple_windows().collect()
    }
}
