//! How well a text fits a clip's frames.
//!
//! A path's cost in a frame is how much less likely its token is than the model's best. So a text that
//! the model would have written itself costs nothing, however unsure the model is.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use itertools::Itertools;

use super::frames::Frames;
use super::spelling::{Alphabet, Part, plain_letters, roman};
use crate::text::English;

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

/// A model can only guess how a name is spelled, so a word with a capital and so many letters counts for less.
const NAME_LETTERS: usize = 5;
const NAME_WEIGHT: f64 = 0.6;

/// A state of the trellis.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    /// Before, between or after the parts of words.
    Gap,
    /// Between two tokens of a part.
    Blank,
    Token(usize),
    Wildcard,
}

/// What a path makes of one part of a word.
pub(super) struct PartFit {
    pub frames: Range<usize>,
    /// The log probability of each of its tokens.
    pub logprobs: Vec<f32>,
    cost: f32,
    /// What its cost is multiplied by, to compare it with that of other words.
    weight: f64,
    /// Whether its cost says anything, which that of a wildcard may not.
    is_checked: bool,
}

/// The score of a text with these `parts`, given the costs of the `gaps` before, between and after them.
pub(super) fn score(parts: &[PartFit], gaps: &[f32]) -> f64 {
    // Letters that are heard just beside a word are as likely its own as another's.
    let shares = gaps.iter().map(|&cost| f64::from(cost) / 2.0);
    let of_part = |(part, (before, after)): (&PartFit, (f64, f64))| {
        part.weight * (f64::from(part.cost) + before + after)
    };
    let worst = parts
        .iter()
        .zip(shares.clone().tuple_windows())
        .map(of_part)
        .chain(shares)
        .fold(0.0, f64::max);
    // A wildcard fits any speech, so a text of little else says nothing.
    let unchecked =
        parts.iter().filter(|part| !part.is_checked).count() as f64 / parts.len().max(1) as f64;
    (1.0 - unchecked.powi(2)) * 0.5_f64.powf(worst / EVEN_ODDS)
}

/// The costs in one clip.
pub(super) struct Scorer<'a> {
    frames: &'a Frames,
    alphabet: &'a dyn Alphabet,
    /// Each frame's likeliest token, and its log probability.
    best: Vec<(usize, f32)>,
    /// Whether that token is more than a blank, a space or punctuation.
    has_letter: Vec<bool>,
    is_english: bool,
}

impl<'a> Scorer<'a> {
    pub fn new(frames: &'a Frames, alphabet: &'a dyn Alphabet, is_english: bool) -> Self {
        let best = frames.best().collect_vec();
        let is_letter =
            |&(token, _): &(usize, f32)| alphabet.piece(token).contains(char::is_alphanumeric);
        Self {
            frames,
            alphabet,
            has_letter: best.iter().map(is_letter).collect(),
            best,
            is_english,
        }
    }

    /// The fit of a `part` of the typed `word`, given each of its `states` with the frames that a path spends there.
    pub fn part(&self, word: &str, part: &Part, states: &[(State, Range<usize>)]) -> PartFit {
        let frames = states[0].1.start..states[states.len() - 1].1.end;
        let tokens = match part {
            Part::Spelled(tokens) => tokens,
            Part::Wildcard(typed) => {
                let (cost, logprobs) = self.wildcard(typed, frames.clone());
                let is_known =
                    typed.contains(|sign: char| sign.is_ascii_alphanumeric() || sign == '&');
                return PartFit {
                    frames,
                    logprobs,
                    cost,
                    weight: 0.5,
                    is_checked: self.is_english && is_known,
                };
            }
        };
        let peak = |((_, frames), &token): (&(State, Range<usize>), &usize)| {
            frames.clone().map(|frame| self.frames.logprob(frame, token)).fold(f32::MIN, f32::max)
        };
        let letters: usize =
            tokens.iter().map(|&token| self.alphabet.piece(token).trim().chars().count()).sum();
        let initials = word.chars().skip_while(|letter| !letter.is_alphabetic()).next_tuple();
        let is_name = letters >= NAME_LETTERS
            && initials.is_some_and(|(first, second): (char, char)| {
                first.is_uppercase() && second.is_lowercase()
            });
        PartFit {
            frames,
            logprobs: states.iter().step_by(2).zip(tokens).map(peak).collect(),
            cost: states.iter().map(|(state, frames)| self.total(frames.clone(), *state)).sum(),
            weight: if is_name { NAME_WEIGHT } else { 1.0 } / (letters.max(1) as f64).sqrt(),
            is_checked: true,
        }
    }

    /// The cost of staying in `state` through these `frames`.
    pub fn total(&self, frames: Range<usize>, state: State) -> f32 {
        frames.map(|frame| self.cost(frame, state)).sum()
    }

    /// The cost of being in `state` at `frame`.
    pub fn cost(&self, frame: usize, state: State) -> f32 {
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
        let normal = |text: &str| ENGLISH.normalize(&text.replace('&', "and")).replace(' ', "");
        let (meant, said) = (normal(typed), normal(&heard));
        // `VIII` is `eight` or `the eighth`.
        let is_its_number =
            |number: i32| said.trim_matches(char::is_alphabetic) == number.to_string();
        let is_misread = self.is_english
            && !meant.is_empty()
            && meant != said
            && !roman(typed).is_some_and(is_its_number);
        let excess = letters.saturating_sub(signs * LETTERS_PER_SIGN) as f32 * EXTRA_SPEECH;
        match letters == 0 || is_misread {
            true => (MISREAD + excess, vec![-MISREAD / 16.0]),
            false => {
                let spoken = frames.filter(|&frame| self.has_letter[frame]);
                (excess, spoken.map(|frame| self.best[frame].1).collect())
            }
        }
    }
}
