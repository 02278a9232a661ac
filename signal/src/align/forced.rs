//! Forced alignment: the frames of each word of a transcript.

use std::ops::Range;

use itertools::Itertools;

use super::fit::{self, PartFit, Scorer, State};
use super::frames::Frames;
use super::sounds;
use super::spelling::{Alphabet, Part, parts};
use super::trellis::{BAND, best_path};
use crate::segments::Segment;
use crate::text::typed_words;

/// A word of a transcript, and when it is said.
#[derive(Debug)]
pub struct AlignedWord {
    /// The word as it was typed.
    pub text: String,
    /// When its sound starts and ends. Punctuation that stands alone takes no time.
    pub seconds: Segment,
    /// The geometric mean of its tokens' probabilities.
    pub probability: f64,
}

/// A transcript, put to its clip.
#[derive(Debug)]
pub struct Alignment {
    /// All of its words, in order.
    pub words: Vec<AlignedWord>,
    /// From 0 to 1, by the word or the pause that fits worst. Under a half, the text is more likely wrong than right.
    pub score: f64,
}

/// The memory that aligning so many `frames` of so many `tokens` takes at most.
pub fn table_bytes(frames: usize, tokens: usize) -> usize {
    frames * (BAND + tokens * size_of::<f32>())
}

/// Aligns `text` with the `frames` of a clip that lasts so many `seconds`.
///
/// If the speech `is_english`, numerals and abbreviations are checked against what is heard in their place.
pub fn force(
    text: &str,
    frames: &Frames,
    alphabet: &dyn Alphabet,
    seconds: f64,
    is_english: bool,
) -> Alignment {
    let typed = typed_words(text).map(|span| &text[span]).collect_vec();
    let of_word = |(word, typed): (usize, &&str)| {
        parts(typed, alphabet).into_iter().map(move |part| (word, part))
    };
    let parts = typed.iter().enumerate().flat_map(of_word).collect_vec();
    let (states, spans) = states(parts.iter().map(|(_, part)| part));
    let scorer = Scorer::new(frames, alphabet, is_english);
    // A blank must part two tokens that are the same.
    let is_new =
        |state: usize| states[state] != states[state - 2] || states[state] == State::Wildcard;
    let can_skip_to = (0..states.len()).map(|state| state % 2 == 1 && state > 1 && is_new(state));
    let cost = |frame, state: usize| scorer.cost(frame, states[state]);
    let Some(path) = best_path(frames.len(), &can_skip_to.collect_vec(), cost) else {
        return Alignment { words: spread(&typed, seconds), score: 0.0 };
    };

    let entries = (0..=states.len()).map(|state| path.partition_point(|&earlier| earlier < state));
    let stays = states
        .iter()
        .copied()
        .zip(entries.tuple_windows().map(|(start, end)| start..end))
        .collect_vec();
    let gaps = stays.iter().filter(|(state, _)| *state == State::Gap);
    let gaps = gaps.map(|(state, frames)| scorer.total(frames.clone(), *state)).collect_vec();
    let fits = parts
        .iter()
        .zip(spans)
        .map(|((word, part), span)| scorer.part(typed[*word], part, &stays[span]))
        .collect_vec();
    let first_parts =
        (0..=typed.len()).map(|word| parts.partition_point(|&(earlier, _)| earlier < word));
    let words = typed
        .iter()
        .copied()
        .zip(first_parts.tuple_windows().map(|(start, end)| &fits[start..end]));
    Alignment {
        words: timed(&words.collect_vec(), frames, seconds),
        score: fit::score(&fits, &gaps),
    }
}

/// Each of `words` with the time and the probability of its parts, in a clip of so many `seconds`.
fn timed(words: &[(&str, &[PartFit])], frames: &Frames, seconds: f64) -> Vec<AlignedWord> {
    let written = words.iter().filter_map(|&(word, parts)| {
        let (first, last) = (parts.first()?.frames.start, parts.last()?.frames.end - 1);
        Some((word, Segment { start: frames.times[first].start, end: frames.times[last].end }))
    });
    let times = match frames.is_ctc {
        true => sounds::of_words(&written.collect_vec(), seconds),
        false => written.map(|(_, seconds)| seconds).collect(),
    };
    let (mut end, mut times) = (times.first().map_or(0.0, |first| first.start), times.into_iter());
    let word = |&(text, parts): &(&str, &[PartFit])| {
        let seconds =
            parts.first().and_then(|_| times.next()).unwrap_or(Segment { start: end, end });
        end = seconds.end;
        let logprobs = parts.iter().flat_map(|part| &part.logprobs);
        let mean = logprobs.clone().sum::<f32>() / logprobs.count().max(1) as f32;
        AlignedWord { text: text.into(), seconds, probability: f64::from(mean).exp() }
    };
    words.iter().map(word).collect()
}

/// The states of a text, in which every other one can be skipped, and those that each of its `parts` has.
fn states<'a>(parts: impl Iterator<Item = &'a Part>) -> (Vec<State>, Vec<Range<usize>>) {
    let (mut states, mut spans) = (vec![State::Gap], Vec::new());
    for part in parts {
        let first = states.len();
        match part {
            Part::Spelled(tokens) => {
                let tokens = tokens.iter().map(|&token| State::Token(token));
                states.extend(Itertools::intersperse(tokens, State::Blank));
            }
            Part::Wildcard(_) => states.push(State::Wildcard),
        }
        spans.push(first..states.len());
        states.push(State::Gap);
    }
    (states, spans)
}

/// Times in proportion to their letters, for `words` that are too many to have been said in so many `seconds`.
fn spread(words: &[&str], seconds: f64) -> Vec<AlignedWord> {
    let letters = |word: &&str| word.chars().count();
    let (step, mut end) = (seconds / words.iter().map(letters).sum::<usize>() as f64, 0.0);
    let word = |text: &&str| {
        let start = end;
        end = seconds.min(start + step * letters(text) as f64);
        AlignedWord { text: (*text).into(), seconds: Segment { start, end }, probability: 0.0 }
    };
    words.iter().map(word).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::align::Letters;

    /// Aligns `text` with a model that is sure of each letter of `said`, one a second, in which `_` is a blank.
    fn align(text: &str, said: &str) -> (Vec<(String, f64, f64)>, f64) {
        const LETTERS: &str = "_ abcdefghijklmnopqrstuvwxyz";
        let pieces = LETTERS.chars().map(|letter| letter.to_string().replace('_', ""));
        let frame =
            |heard| LETTERS.chars().map(move |letter| if letter == heard { 0.0 } else { -15.0 });
        let frames = Frames::new(said.chars().flat_map(frame).collect(), LETTERS.len(), 1.0);
        let found =
            force(text, &frames, &Letters::new(pieces.collect(), 0), said.len() as f64, true);
        let word =
            |word: AlignedWord| (word.text, word.seconds.start.round(), word.seconds.end.round());
        (found.words.into_iter().map(word).collect(), found.score)
    }

    fn timed(words: &[(&str, u8, u8)]) -> Vec<(String, f64, f64)> {
        words.iter().map(|&(text, start, end)| (text.into(), start.into(), end.into())).collect()
    }

    #[test]
    fn words_keep_their_spelling_and_numerals_get_their_times() {
        let found = align("“Mr. Bell — is\n21!”", "__mister bel_l _is__ twenty one___");
        let words =
            [("“Mr.", 2, 8), ("Bell", 9, 14), ("—", 14, 14), ("is", 16, 18), ("21!”", 21, 31)];
        assert_eq!(found, (timed(&words), 1.0));
    }

    #[test]
    fn speech_that_the_text_lacks_moves_no_word() {
        let (words, score) = align("one four", "one two and a half four");
        assert_eq!(words, timed(&[("one", 0, 3), ("four", 19, 23)]));
        assert!(score < 0.5, "{score}");
    }

    #[test]
    fn a_wrong_text_scores_low_and_still_has_its_words() {
        let said = "_page twenty one of the bo_ok_";
        assert_eq!(
            [align("Page 21 of the book.", said).1, align("Page XXI of the book.", said).1],
            [1.0; 2]
        );
        for text in [
            "Page 22 of the book.",
            "Line 21 of the book.",
            "Page $21 of the book.",
            "Page 21 & the book.",
            "Страница книги",
            "",
            &"long ".repeat(20),
        ] {
            let (words, score) = align(text, said);
            assert!(
                score < 0.5 && words.len() == text.split_whitespace().count(),
                "{text}: {score}"
            );
        }
    }
}
