//! Forced alignment: the frames of each word of a transcript, and how well it fits them.
//!
//! A path's cost in a frame is how much less likely its token is than the model's best. So a text that
//! the model would have written itself costs nothing, however unsure the model is.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use itertools::Itertools;

use super::frames::Frames;
use super::sounds;
use super::spelling::{Alphabet, Part, parts, plain_letters};
use super::trellis::{BAND, best_path};
use crate::segments::Segment;
use crate::text::{English, typed_words};

/// The most that a frame costs between words, so that speech which the text lacks does not displace them.
const EXTRA_SPEECH: f32 = 6.0;
/// What a wildcard pays for a frame with a letter, so that it leaves its neighbours theirs.
const WILDCARD_LETTER: f32 = 1.0;
/// What a wildcard pays for a frame without a letter, so that it does not reach into a pause.
const WILDCARD_BLANK: f32 = 0.05;
/// The most letters that are said for one that a wildcard has, as in `7` and `seven hundred and`.
const LETTERS_PER_SIGN: usize = 16;
/// The cost of a wildcard that is not heard as what it stands for.
const MISREAD: f32 = 40.0;
/// A word with this cost, for each square root of its letters, has even odds of being the one that was said.
const EVEN_ODDS: f64 = 10.0;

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

/// The frames of a word, and the log probability of each of its tokens.
type Found = (Range<usize>, Vec<f32>);

/// A state of the trellis.
#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Before, between or after the parts of words.
    Gap,
    /// Between two tokens of a part.
    Blank,
    Token(usize),
    Wildcard,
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
    let best = frames.best().collect_vec();
    let is_letter =
        |&(token, _): &(usize, f32)| alphabet.piece(token).contains(char::is_alphanumeric);
    let scorer = Scorer {
        frames,
        alphabet,
        has_letter: best.iter().map(is_letter).collect(),
        best,
        is_english,
    };
    let is_new =
        |state: usize| states[state] != states[state - 2] || states[state] == State::Wildcard;
    let can_skip_to = (0..states.len()).map(|state| state % 2 == 1 && state > 1 && is_new(state));
    let cost = |frame, state: usize| scorer.cost(frame, states[state]);
    let Some(path) = best_path(frames.len(), &can_skip_to.collect_vec(), cost) else {
        return Alignment { words: spread(&typed, seconds), score: 0.0 };
    };

    let frames_in = |states: Range<usize>| {
        path.partition_point(|&state| state < states.start)
            ..path.partition_point(|&state| state < states.end)
    };
    let cost_of = |frames: Range<usize>| frames.map(|frame| cost(frame, path[frame])).sum::<f32>();
    let gaps = (0..states.len()).filter(|&state| states[state] == State::Gap);
    let gaps = gaps.map(|state| cost_of(frames_in(state..state + 1))).collect_vec();
    let mut worst = f64::from(gaps.iter().copied().fold(0.0, f32::max)) / 2.0;
    let mut found: Vec<Option<Found>> = vec![None; typed.len()];
    let mut unchecked = 0;
    for (n, ((word, part), span)) in parts.iter().zip(spans).enumerate() {
        let own = frames_in(span.clone());
        let (own_cost, logprobs) = match part {
            Part::Spelled(tokens) => {
                let peak = |(state, &token): (usize, &usize)| {
                    let logprobs =
                        frames_in(state..state + 1).map(|frame| frames.logprob(frame, token));
                    logprobs.fold(f32::MIN, f32::max)
                };
                (cost_of(own.clone()), span.step_by(2).zip(tokens).map(peak).collect())
            }
            Part::Wildcard(typed) => {
                unchecked += usize::from(!is_english || !typed.is_ascii());
                scorer.wildcard(typed, own.clone())
            }
        };
        // Letters that are heard just beside a word are as likely its own as another's.
        let with_gaps = own_cost + (gaps[n] + gaps[n + 1]) / 2.0;
        let letters = match part {
            Part::Spelled(tokens) => {
                tokens.iter().map(|&token| alphabet.piece(token).trim().chars().count()).sum()
            }
            Part::Wildcard(_) => 4,
        };
        worst = worst.max(f64::from(with_gaps) / (letters.max(1) as f64).sqrt());
        let (all, all_logprobs) = found[*word].get_or_insert((own.clone(), Vec::new()));
        all.end = own.end;
        all_logprobs.extend(logprobs);
    }

    let written = typed.iter().zip(&found).filter_map(|(&word, found)| {
        let (own, _) = found.as_ref()?;
        Some((
            word,
            Segment { start: frames.times[own.start].start, end: frames.times[own.end - 1].end },
        ))
    });
    let times = match frames.is_ctc {
        true => sounds::of_words(&written.collect_vec(), seconds),
        false => written.map(|(_, seconds)| seconds).collect(),
    };
    let mut times = times.into_iter().peekable();
    let mut end = times.peek().map_or(0.0, |first| first.start);
    let word = |(text, found): (&&str, Option<Found>)| {
        let seconds =
            found.as_ref().and_then(|_| times.next()).unwrap_or(Segment { start: end, end });
        end = seconds.end;
        let mean = found.map(|(_, logprobs)| logprobs.iter().sum::<f32>() / logprobs.len() as f32);
        AlignedWord {
            text: (*text).into(),
            seconds,
            probability: mean.map_or(1.0, |mean| f64::from(mean).exp()),
        }
    };
    // A wildcard fits any speech, so a text of little else says nothing.
    let checked = 1.0 - (unchecked as f64 / parts.len().max(1) as f64).powi(2);
    Alignment {
        words: typed.iter().zip(found).map(word).collect(),
        score: checked * 0.5_f64.powf(worst / EVEN_ODDS),
    }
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

struct Scorer<'a> {
    frames: &'a Frames,
    alphabet: &'a dyn Alphabet,
    /// Each frame's likeliest token, and its log probability.
    best: Vec<(usize, f32)>,
    /// Whether that token is more than a blank, a space or punctuation.
    has_letter: Vec<bool>,
    is_english: bool,
}

impl Scorer<'_> {
    fn cost(&self, frame: usize, state: State) -> f32 {
        let of = |token: usize| self.best[frame].1 - self.frames.logprob(frame, token);
        match state {
            State::Token(token) => of(token),
            State::Wildcard if self.has_letter[frame] => WILDCARD_LETTER,
            State::Wildcard => WILDCARD_BLANK,
            State::Gap | State::Blank if !self.has_letter[frame] => 0.0,
            State::Gap => of(self.alphabet.blank()).min(EXTRA_SPEECH),
            // Inside a word, it costs no less than outside, or a word would stretch over other speech.
            State::Blank => of(self.alphabet.blank()),
        }
    }

    /// The cost of the wildcard for `typed` in these `frames`, and the log probabilities of what is heard there.
    fn wildcard(&self, typed: &str, frames: Range<usize>) -> (f32, Vec<f32>) {
        static ENGLISH: LazyLock<English> = LazyLock::new(|| English::new(HashMap::new()));
        let tokens = self.best[frames.clone()].iter().map(|&(token, _)| token).dedup();
        let heard: String = tokens.map(|token| self.alphabet.piece(token)).collect();
        let (signs, letters) = (typed.chars().count(), plain_letters(&heard).count());
        let normal = |text: &str| plain_letters(&ENGLISH.normalize(text)).collect::<String>();
        let is_checked = self.is_english && !normal(typed).is_empty();
        let excess = letters.saturating_sub(signs * LETTERS_PER_SIGN) as f32 * EXTRA_SPEECH;
        match letters == 0 || (is_checked && normal(typed) != normal(&heard)) {
            true => (MISREAD + excess, vec![-MISREAD / 16.0]),
            false => {
                let spoken = frames.filter(|&frame| self.has_letter[frame]);
                (excess, spoken.map(|frame| self.best[frame].1).collect())
            }
        }
    }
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
        assert_eq!(align("Page 21 of the book.", said).1, 1.0);
        for text in [
            "Page 22 of the book.",
            "Line 21 of the book.",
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
