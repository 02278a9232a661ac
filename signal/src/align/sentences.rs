//! Cutting a transcript into clips of whole sentences, and finding each one's part of a given text.

use std::ops::Range;

use itertools::{Itertools, chain};

use super::cuts::{ClipRules, Cut, Flaw};
use super::gaps;
use super::heard::HeardWord;
use super::passages::{self, Pair};
use super::source::{Break, Source, plain_words};
use crate::segments::{Segment, covered};
use crate::text::unwrapped;

/// The most silence that a clip keeps at each end, in seconds.
const PADDING: f64 = 0.3;
/// How far a word's sound may reach beyond the times that a recogniser gives it, in seconds.
const MARGIN: f64 = 0.3;
/// The words of a given text that a recogniser may have missed at one end of a clip.
const MISSED_WORDS: usize = 2;

/// A stretch of a recording, and the words that were heard in it.
#[derive(Debug)]
pub struct Sentence {
    /// Where it is in the recording.
    pub seconds: Segment,
    /// The positions of its words among those that were heard.
    pub words: Range<usize>,
    /// Those words, on one line.
    pub heard: String,
    /// The part of the given text that those words stand for, if one was found.
    pub given: Option<String>,
    /// The seconds of its speech that no word is near.
    pub unheard: f64,
    /// What is wrong with it, if anything is.
    pub flaw: Option<Flaw>,
}

/// The clips of a recording in which these `words` were heard, in order. They end only in the pauses of `speech`, which
/// is in order, and where they can at the punctuation of the words.
pub fn sentences(
    words: &[HeardWord<'_>],
    speech: &[Segment],
    given: Option<&Source>,
    rules: &ClipRules,
) -> Vec<Sentence> {
    let (Some(first), Some(last)) = (words.first(), words.last()) else {
        return speech.first().zip(speech.last()).map(without_words).into_iter().collect();
    };
    // A heard word may be several plain ones, as `well-known` is, and is never cut.
    let plain = words.iter().flat_map(|word| plain_words(word.text)).map(|found| found.as_str());
    let counts = words.iter().scan(0, |count, word| {
        *count += plain_words(word.text).count();
        Some(*count)
    });
    let plain_before = chain!([0], counts).collect_vec();
    let text = Source::new(words.iter().map(|word| word.text.trim()).join(" "));
    let breaks = plain_before.iter().map(|&word| text.breaks[word]).collect_vec();
    let gaps = gaps::between(words, &breaks, speech).into_iter().enumerate();
    let cuts =
        gaps.filter_map(|(at, gap)| Some((at, Cut::in_gap(plain_before[at], gap?, PADDING))));
    // A faint word may be no speech to the detector. No cut leaves one out, and the ends reach out to one.
    let keeps_words = |&(at, cut): &(usize, Cut)| match words
        .get(at.wrapping_sub(1))
        .zip(words.get(at))
    {
        Some((before, after)) => before.seconds.start < cut.end && cut.start < after.seconds.end,
        None => true,
    };
    let (places, mut cuts): (Vec<_>, Vec<_>) = cuts.filter(keeps_words).unzip();

    let final_cut = cuts.len() - 1;
    cuts[0].start = cuts[0].start.min(first.seconds.start - PADDING / 2.0).max(0.0);
    cuts[final_cut].end = cuts[final_cut].end.max(last.seconds.end);

    let matched = given.map(|given| Matched::new(given, &plain.collect_vec()));
    let flaw = |from: usize, to: usize| rules.flaw(cuts[from], cuts[to]);
    let sentence = |(from, to): (usize, usize)| {
        let seconds = Segment { start: cuts[from].start, end: cuts[to].end.max(cuts[from].start) };
        let own = &words[places[from]..places[to]];
        Sentence {
            seconds,
            words: places[from]..places[to],
            heard: unwrapped(&own.iter().map(|word| word.text).join("\n")),
            given: matched.as_ref().and_then(|found| found.text(cuts[from].word..cuts[to].word)),
            unheard: unheard(seconds, own, speech),
            flaw: flaw(from, to),
        }
    };
    let clips = rules.divide(&text, &cuts, |from, to| flaw(from, to).is_some());
    clips.into_iter().map(sentence).collect()
}

fn without_words((first, last): (&Segment, &Segment)) -> Sentence {
    let seconds = Segment { start: first.start, end: last.end };
    let (heard, flaw) = (String::new(), Some(Flaw::NoWords));
    Sentence { seconds, words: 0..0, heard, given: None, unheard: seconds.seconds(), flaw }
}

/// The seconds of `speech` in a `clip` that none of its `words` is near.
fn unheard(clip: Segment, words: &[HeardWord<'_>], speech: &[Segment]) -> f64 {
    let edges =
        words.iter().flat_map(|word| [word.seconds.start - MARGIN, word.seconds.end + MARGIN]);
    let between =
        chain!([clip.start], edges, [clip.end]).tuples().filter(|(start, end)| start < end);
    between.fold(0.0, |sum, (start, end)| sum + covered(speech, Segment { start, end }))
}

/// A given text, and the heard words that stand for its own.
struct Matched<'a> {
    source: &'a Source,
    /// In the order in which they were heard, each with the number of its passage.
    pairs: Vec<(Pair, usize)>,
}

impl<'a> Matched<'a> {
    fn new(source: &'a Source, heard: &[&str]) -> Self {
        let passages = passages::find(source, heard).into_iter().zip(0..);
        let pairs = passages.flat_map(|(pairs, n)| pairs.into_iter().map(move |pair| (pair, n)));
        Self { source, pairs: pairs.collect() }
    }

    /// The text that some `heard` words stand for, if most of them are of one passage.
    fn text(&self, heard: Range<usize>) -> Option<String> {
        let [from, to] = [heard.start, heard.end]
            .map(|edge| self.pairs.partition_point(|(pair, _)| pair.heard < edge));
        if 2 * (to - from) <= heard.len() || self.pairs[from].1 != self.pairs[to - 1].1 {
            return None;
        }
        let last = self.pairs[to - 1].0;
        let end = match self.follows(to) {
            // Words that were not heard between two clips must go to one of them.
            true => self.start(to, heard.end),
            false => {
                let expected = last.word + heard.end - last.heard;
                self.nearest_break(last.word + 1..expected + MISSED_WORDS + 1, expected)
            }
        };
        Some(self.source.label(self.start(from, heard.start)..end))
    }

    /// Whether the pair `n` comes soon after the one before it in the text too.
    fn follows(&self, n: usize) -> bool {
        let pairs = self.pairs.get(n.saturating_sub(1)..=n).unwrap_or_default();
        matches!(pairs, [(a, one), (b, other)] if one == other && b.word - a.word <= 2 * MISSED_WORDS + 1)
    }

    /// The first word of the text of a clip that starts with the word `heard`, and whose first pair is `n`.
    fn start(&self, n: usize, heard: usize) -> usize {
        let first = self.pairs[n].0;
        let expected = first.word.saturating_sub(first.heard - heard);
        let earliest = match self.follows(n) {
            true => self.pairs[n - 1].0.word + 1,
            false => expected.saturating_sub(MISSED_WORDS),
        };
        self.nearest_break(earliest..first.word + 1, expected)
    }

    /// Of some `places` between words, the nearest to the `expected` one that has punctuation, or else the nearest of all.
    fn nearest_break(&self, places: Range<usize>, expected: usize) -> usize {
        let breaks = &self.source.breaks;
        let places = places.start..places.end.min(breaks.len());
        let distance = |&at: &usize| (breaks[at] == Break::None, at.abs_diff(expected));
        places.clone().min_by_key(distance).unwrap_or(places.start)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const RULES: ClipRules = ClipRules { min_seconds: 2.0, max_seconds: 6.0 };

    /// The clips of speech with half a second for each word of `said`, a pause of as long at each `|`, and as much
    /// speech without a word at each `~`.
    fn cut(said: &str, given: Option<&str>) -> Vec<Sentence> {
        let span =
            |n: usize, len: usize| Segment { start: n as f64 / 2.0, end: (n + len) as f64 / 2.0 };
        let slots = said.split(' ').enumerate().collect_vec();
        let words = slots.iter().filter(|(_, text)| !["|", "~"].contains(text));
        let words = words.map(|&(n, text)| HeardWord { text, seconds: span(n, 1) }).collect_vec();
        let runs = slots.split(|(_, text)| *text == "|").filter(|run| !run.is_empty());
        let speech = runs.map(|run| span(run[0].0, run.len())).collect_vec();
        sentences(&words, &speech, given.map(|text| Source::new(text.into())).as_ref(), &RULES)
    }

    #[test]
    fn clips_end_where_a_sentence_has_a_pause_and_keep_some_silence() {
        let said = "| The keeper climbed | the tower. | | He lit the lamp. Ships passed by. | Gulls cried all night. | Good.";
        let found = cut(said, None);
        let shown = found.iter().map(|clip| {
            format!("{:.2}-{:.2} {}", clip.seconds.start, clip.seconds.end, clip.heard)
        });
        let expected = [
            "0.20-3.80 The keeper climbed the tower.",
            "4.20-8.25 He lit the lamp. Ships passed by.",
            "8.25-11.80 Gulls cried all night. Good.",
        ];
        assert_eq!(shown.collect_vec(), expected);
        assert!(found.iter().all(|clip| clip.flaw.is_none() && clip.unheard == 0.0));
    }

    #[test]
    fn speech_without_words_is_measured_within_a_sentence_and_left_out_between_two() {
        let found = cut("The keeper ~ ~ ~ climbed up. | ~ ~ ~ ~ | He lit the lamp.", None);
        assert!((found[0].unheard - (1.5 - 2.0 * MARGIN)).abs() < 1e-9, "{found:?}");
        assert_eq!(
            (found[0].seconds.end, found[1].seconds.start, found[1].unheard),
            (3.75, 6.25, 0.0)
        );
        assert_eq!(cut("| ~ ~ |", None)[0].flaw, Some(Flaw::NoWords));
        assert_eq!(cut("Yes.", None)[0].flaw, Some(Flaw::TooShort));
    }

    #[test]
    fn a_word_that_the_detector_missed_stays_within_its_clip() {
        let span = |start, end| Segment { start, end };
        let words = [("Ships passed.", 0.0, 3.0), ("Yes.", 3.6, 4.0), ("Gulls cried.", 4.8, 8.0)]
            .map(|(text, start, end)| HeardWord { text, seconds: span(start, end) });
        let found = sentences(&words, &[span(0.0, 3.0), span(4.8, 8.0)], None, &RULES);
        let clip = found.iter().find(|clip| clip.words.contains(&1)).unwrap();
        assert!(clip.seconds.start <= 3.6 && 4.0 <= clip.seconds.end, "{found:?}");
    }

    #[test]
    fn each_clip_gets_its_part_of_a_given_text_with_the_words_that_were_missed() {
        let said = "Keeper climbed the tour at night. | Lit the great lamp there. | Read by a volunteer now.";
        let given = "THE KEEPER CLIMBED THE TOWER AT NIGHT HE LIT THE GREAT LAMP THERE";
        let found = cut(said, Some(given)).into_iter().map(|clip| clip.given).collect_vec();
        assert_eq!((found[..2].iter().flatten().join(" "), &found[2]), (given.into(), &None));

        let book = "A preface. The keeper climbed the tower at night. He lit the great lamp there. The end.";
        let found = cut(said, Some(book)).into_iter().filter_map(|clip| clip.given).collect_vec();
        assert_eq!(
            found,
            ["The keeper climbed the tower at night.", "He lit the great lamp there."]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_word_is_in_one_clip_and_no_clips_overlap(
            slots in prop::collection::vec(prop::sample::select(vec!["a", "b.", "C,", "d-e", "—", "好", "|", "~"]), 1..60),
            given in prop::collection::vec(prop::sample::select(vec!["a", "b.", "c", "d", "e"]), 0..40),
        ) {
            let found = cut(&slots.join(" "), Some(&given.join(" ")));
            let count = slots.iter().filter(|slot| !["|", "~"].contains(slot)).count();
            prop_assert_eq!(found.iter().flat_map(|clip| clip.words.clone()).collect_vec(), (0..count).collect_vec());
            prop_assert!(found.iter().flat_map(|clip| [clip.seconds.start, clip.seconds.end]).is_sorted());
        }
    }
}
