//! Cutting a recording into clips of whole sentences, by the passages of its text that were heard.

use std::ops::Range;

use itertools::Itertools;

use super::cuts::{ClipRules, Cut, Flaw};
use super::gaps::{self, Gap};
use super::heard::HeardWord;
use super::passages::{self, Pair};
use super::source::{Break, Source, plain_words};
use crate::segments::{MergeRules, Segment, merge, within};
use crate::text::unwrapped;

/// The most silence that a clip keeps at each end, in seconds.
const PADDING: f64 = 0.2;
/// A clip has no longer pause in it, in seconds.
const LONGEST_PAUSE: f64 = 3.0;
/// The pause that sets speech which the text lacks apart from its neighbours, in seconds.
const ASIDE_PAUSE: f64 = 0.25;
/// Speech outside all clips that is shorter than this, in seconds, is the edge of one.
const SLIVER: f64 = 0.3;

/// A stretch of a recording, and its part of the text.
#[derive(Debug)]
pub struct Clip {
    /// Where it is in the recording.
    pub seconds: Segment,
    /// Its text on one line, and the characters of the source that this is, with the white space after them.
    pub text: Option<(String, Range<usize>)>,
    /// What the recogniser heard in it.
    pub heard: String,
    /// What is wrong with it, if anything is.
    pub flaw: Option<Flaw>,
}

impl Source {
    /// The clips of a recording in which these `words` were heard, in order. They cover all of its `speech`, which is
    /// what a voice activity detector found.
    pub fn clips(
        &self,
        words: &[HeardWord<'_>],
        speech: &[Segment],
        rules: &ClipRules,
    ) -> Vec<Clip> {
        // A heard word may be several of the text's, as `well-known` is. They share its time.
        let mut plain = Vec::new();
        for word in words {
            let time = |byte| {
                word.seconds.start + word.seconds.seconds() * byte as f64 / word.text.len() as f64
            };
            plain.extend(plain_words(word.text).map(|found| HeardWord {
                text: found.as_str(),
                seconds: Segment { start: time(found.start()), end: time(found.end()) },
            }));
        }
        let passages = passages::find(self, &plain.iter().map(|word| word.text).collect_vec());
        let (mut breaks, mut is_paired) =
            (vec![Break::None; plain.len() + 1], vec![false; plain.len()]);
        for &Pair { word, heard } in passages.iter().flatten() {
            breaks[heard] = breaks[heard].max(self.breaks[word]);
            breaks[heard + 1] = self.breaks[word + 1];
            is_paired[heard] = true;
        }
        let gaps = gaps::between(&plain, &breaks, speech);
        let cutter = Cutter { source: self, heard: &plain, is_paired, gaps, speech, rules };
        let stretches = passages.iter().flat_map(|passage| cutter.stretches(passage));
        let mut clips = stretches.flat_map(|cuts| cutter.divide(&cuts)).collect_vec();
        // Where the recogniser's times are out of order, the earlier clip keeps the sound.
        let mut end = 0.0;
        clips.retain_mut(|Clip { seconds, .. }| {
            seconds.start = seconds.start.max(end);
            end = seconds.end.max(end);
            seconds.start < seconds.end
        });

        clips.extend(cutter.unmatched(&clips));
        clips.sort_by(|a, b| a.seconds.start.total_cmp(&b.seconds.start));
        for word in words {
            if let Some(index) = nearest(&clips, word.seconds) {
                clips[index].heard.extend([word.text, "\n"]);
            }
        }
        clips.iter_mut().for_each(|clip| clip.heard = unwrapped(&clip.heard));
        clips
    }
}

fn middle(span: Segment) -> f64 {
    span.start.midpoint(span.end)
}

/// The position of the clip that has the most of `word`, or else is nearest to it within a second.
fn nearest(clips: &[Clip], word: Segment) -> Option<usize> {
    let after = clips.partition_point(|clip| clip.seconds.start < middle(word));
    let overlap = |&index: &usize| {
        clips[index].seconds.end.min(word.end) - clips[index].seconds.start.max(word.start)
    };
    let near =
        (after.saturating_sub(1)..clips.len().min(after + 1)).filter(|index| overlap(index) > -1.0);
    near.max_by(|a, b| overlap(a).total_cmp(&overlap(b)))
}

struct Cutter<'a> {
    source: &'a Source,
    heard: &'a [HeardWord<'a>],
    /// Whether each heard word stands for one of the text.
    is_paired: Vec<bool>,
    /// The pauses before each heard word, and after the last.
    gaps: Vec<Option<Gap>>,
    speech: &'a [Segment],
    rules: &'a ClipRules,
}

impl Cutter<'_> {
    /// A cut before the `word` of the text and the `heard` word.
    fn cut(&self, word: usize, heard: usize) -> Cut {
        let Some(gap) = self.gaps[heard] else {
            // The recording's own ends always have a gap, so there is a word on each side.
            let (end, start) = (self.heard[heard - 1].seconds.end, self.heard[heard].seconds.start);
            let padding = PADDING.min((start - end) / 2.0);
            return Cut { word, end: end + padding, start: start - padding, pause: 0.0 };
        };
        Cut::in_gap(word, gap, PADDING)
    }

    /// The cut at one end of a passage, given the places between `words` of the text and between `heard` ones, from its last pair outwards.
    ///
    /// A recogniser often gets a word or two wrong there, so the cut goes on to any punctuation and any pause
    /// that are so near. Alignment then shows whether those words were said.
    fn edge(
        &self,
        words: impl Iterator<Item = usize>,
        heard: impl Iterator<Item = usize> + Clone,
    ) -> Cut {
        const PLACES: usize = 3;
        let word = words.take(PLACES).find_or_first(|&word| self.source.breaks[word] > Break::None);
        let free = heard
            .clone()
            .tuple_windows()
            .take_while(|&(a, b): &(usize, usize)| !self.is_paired[a.min(b)]);
        let heard = heard
            .take(1 + free.take(PLACES - 1).count())
            .find_or_first(|&heard| self.gaps[heard].is_some());
        self.cut(word.unwrap_or(0), heard.unwrap_or(0))
    }

    /// The stretches of `passage` that were read without a break, each as the cuts that it may have. The first and the last are its ends.
    fn stretches(&self, passage: &[Pair]) -> Vec<Vec<Cut>> {
        let Pair { word, heard } = passage[0];
        let mut stretches = vec![vec![self.edge((0..=word).rev(), (0..=heard).rev())]];
        for (before, &Pair { word, heard }) in passage.iter().tuple_windows() {
            // Between two pairs lie the words that were not heard, and the heard ones that the text lacks.
            let strength = |&word: &usize| self.source.breaks[word];
            let marks = (before.word + 1..=word)
                .filter(|&word| self.source.breaks[word] > Break::Phrase)
                .collect_vec();
            let strongest = (before.word + 1..=word).max_by_key(strength).unwrap_or(word);
            let cuts =
                (before.heard + 1..=heard).map(|heard| self.cut(strongest, heard)).collect_vec();
            let longest =
                cuts.iter().copied().max_by(|a, b| a.pause.total_cmp(&b.pause)).unwrap_or(cuts[0]);
            let apart = cuts.iter().copied().filter(|cut| cut.pause >= ASIDE_PAUSE).collect_vec();
            let (end, start) = match apart[..] {
                [first, .., last] if !marks.is_empty() && first.start < last.end => (first, last),
                _ => (longest, longest),
            };
            let (end, start) = match marks[..] {
                [first, .., last] if end.pause > 0.0 => {
                    (Cut { word: first, ..end }, Cut { word: last, ..start })
                }
                _ => (end, start),
            };
            let is_break =
                end.word != start.word || end.end != start.end || longest.pause > LONGEST_PAUSE;
            let open = stretches.len() - 1;
            stretches[open].extend((is_break || longest.pause > 0.0).then_some(end));
            stretches.extend(is_break.then(|| vec![start]));
        }
        let (Pair { word, heard }, open) = (passage[passage.len() - 1], stretches.len() - 1);
        stretches[open]
            .push(self.edge(word + 1..self.source.breaks.len(), heard + 1..self.gaps.len()));
        stretches
    }

    fn flaw(&self, from: Cut, to: Cut, is_end: [bool; 2]) -> Option<Flaw> {
        let is_partial = |(cut, is_end): (Cut, bool)| {
            is_end && self.source.is_punctuated && self.source.breaks[cut.word] == Break::None
        };
        let flaws = [
            ([from, to].into_iter().zip(is_end).any(is_partial), Flaw::PartialSentence),
            (from.pause == 0.0 || to.pause == 0.0, Flaw::NoPause),
        ];
        let found = flaws.into_iter().find_map(|(applies, flaw)| applies.then_some(flaw));
        found.or(self.rules.flaw(from, to))
    }

    /// The clips of a stretch, between the best of its `cuts`.
    fn divide(&self, cuts: &[Cut]) -> Vec<Clip> {
        let last = cuts.len() - 1;
        let flaw =
            |from: usize, to: usize| self.flaw(cuts[from], cuts[to], [from == 0, to == last]);
        let clip = |(from, to): (usize, usize)| {
            let words = cuts[from].word..cuts[to].word;
            Clip {
                seconds: Segment { start: cuts[from].start, end: cuts[to].end },
                text: Some((self.source.label(words.clone()), self.source.characters(words))),
                heard: String::new(),
                flaw: flaw(from, to),
            }
        };
        let chosen = self.rules.divide(self.source, cuts, |from, to| flaw(from, to).is_some());
        chosen.into_iter().map(clip).collect()
    }

    /// Clips of the speech that none of the `matched` ones has.
    fn unmatched(&self, matched: &[Clip]) -> Vec<Clip> {
        let edges = matched.iter().flat_map(|clip| [clip.seconds.start, clip.seconds.end]);
        let gaps = itertools::chain!([0.0], edges, [f64::INFINITY]).tuples();
        let rules = MergeRules {
            max_seconds: self.rules.max_seconds,
            min_seconds: SLIVER,
            max_gap: LONGEST_PAUSE,
            split_over: self.rules.max_seconds,
        };
        let chunks = gaps.flat_map(|(start, end)| {
            merge(
                &within(self.speech, Segment { start, end }).collect_vec(),
                |_| None::<()>,
                &rules,
                None,
            )
        });
        let clip = |seconds| Clip {
            seconds,
            text: None,
            heard: String::new(),
            flaw: Some(Flaw::NotInText),
        };
        chunks.map(|chunk| clip(chunk.span)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BOOK: &str = "A PREFACE that nobody reads aloud.\n\nThe keeper climbed the tower every night.\n\
        He lit the lamp, and wound\nthe clock. Good. [Footnote: It was brass.] Ships passed far out at sea. \
        None of them ever stopped at the island. In 1865 a storm broke the great glass.";

    /// The clips of a reading with half a second for each word of `said`, and a pause of as long at each `|`.
    fn clips(book: &str, said: &str, max_seconds: f64) -> Vec<String> {
        let span =
            |n: usize, len: usize| Segment { start: n as f64 / 2.0, end: (n + len) as f64 / 2.0 };
        let slots = said.split(' ').enumerate().collect_vec();
        let words = slots
            .iter()
            .filter(|(_, text)| *text != "|")
            .map(|&(n, text)| HeardWord { text, seconds: span(n, 1) });
        let speech = slots.split(|(_, text)| *text == "|").map(|run| span(run[0].0, run.len()));
        let rules = ClipRules { min_seconds: 2.0, max_seconds };
        let clips =
            Source::new(book.into()).clips(&words.collect_vec(), &speech.collect_vec(), &rules);
        let show = |clip: Clip| {
            if let Some((text, place)) = &clip.text {
                assert_eq!(
                    *text,
                    unwrapped(&book.chars().take(place.end).skip(place.start).collect::<String>())
                );
            }
            let text = clip.text.map_or(clip.heard, |(text, _)| text);
            clip.flaw.map_or(text.clone(), |flaw| format!("{flaw:?}: {text}"))
        };
        clips.into_iter().map(show).collect()
    }

    #[test]
    fn sentences_are_found_among_what_only_the_text_or_only_the_audio_has() {
        let said = "read by a volunteer | the keeper climbed the tour every night | he lit the lamp | and wound the clock | good | \
            ships passed far out at sea | excuse me | none of them ever stopped at the island | \
            in eighteen sixty five a storm broke the great glass";
        let expected = [
            "NotInText: read by a volunteer",
            "The keeper climbed the tower every night.",
            "He lit the lamp, and wound the clock. Good.",
            "Ships passed far out at sea.",
            "NotInText: excuse me",
            "None of them ever stopped at the island.",
            "In 1865 a storm broke the great glass.",
        ];
        assert_eq!(clips(BOOK, said, 30.0), expected);
    }

    #[test]
    fn a_passage_may_be_read_twice_or_left_unfinished() {
        let said = "ships passed far out at sea | none of them ever stopped | ships passed far out at sea | \
            the keeper climbed the tower every night";
        let expected = [
            "Ships passed far out at sea.",
            "PartialSentence: None of them ever stopped",
            "Ships passed far out at sea.",
            "The keeper climbed the tower every night.",
        ];
        assert_eq!(clips(BOOK, said, 30.0), expected);
    }

    #[test]
    fn the_ends_of_a_passage_survive_a_misheard_name_and_a_word_that_the_next_one_shares() {
        let book = "Mainhall liked her best in the second act. Nobody else had come to the play that night. \
            She left after the act; he has wanted to marry her for years.";
        let said =
            "may hall liked her best in the second act | he has wanted to marry her for years";
        let expected =
            ["Mainhall liked her best in the second act.", "he has wanted to marry her for years."];
        assert_eq!(clips(book, said, 30.0), expected);
    }

    #[test]
    fn a_short_first_word_between_two_pauses_stays_in_its_sentence() {
        let book = "I shall be drowned in my own tears! That will be a queer thing, to be sure!";
        let span = |start, end| Segment { start, end };
        let time = |n: usize| if n < 8 { n as f64 * 0.4 } else { n as f64 * 0.25 + 1.5 };
        let word = |(n, text)| HeardWord { text, seconds: span(time(n), time(n) + 0.25) };
        let words = book.split(' ').enumerate().map(word).collect_vec();
        let speech = [span(0.0, 3.1), span(3.45, 3.68), span(3.8, 6.0)];
        let clips = Source::new(book.into()).clips(
            &words,
            &speech,
            &ClipRules { min_seconds: 2.0, max_seconds: 30.0 },
        );
        assert!(clips.len() == 2 && (3.1..3.45).contains(&clips[1].seconds.start), "{clips:?}");
    }

    #[test]
    fn a_long_sentence_is_cut_at_its_punctuation_and_never_without_a_pause() {
        let said =
            "the keeper climbed | the tower every night | he lit the lamp | and wound | the clock";
        let expected = [
            "The keeper climbed the tower every night.",
            "He lit the lamp,",
            "and wound the clock.",
        ];
        assert_eq!(clips(BOOK, said, 4.5), expected);
        let breathless = "ships passed far out at sea none of them ever stopped at the island";
        assert_eq!(
            clips(BOOK, breathless, 4.5),
            ["TooLong: Ships passed far out at sea. None of them ever stopped at the island."]
        );
    }

    #[test]
    fn a_phrase_that_another_book_shares_is_no_passage() {
        let said =
            "the old woman looked far out at sea | and then she went back into her little house";
        assert_eq!(clips(BOOK, said, 30.0), [format!("NotInText: {}", said.replace(" |", ""))]);
    }
}
