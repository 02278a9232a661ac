//! What a model makes of a clip, frame by frame, in the form that alignment takes.

use std::iter::once;

use itertools::Itertools;

use super::heard::HeardWord;
use super::spelling::{Alphabet, Letters, plain_letters};
use crate::segments::Segment;

/// The log probability of every token in each frame of a clip.
#[derive(Default)]
pub struct Frames {
    /// `[frames, tokens]`.
    logprobs: Vec<f32>,
    tokens: usize,
    /// When each frame starts and ends.
    pub(super) times: Vec<Segment>,
    /// Whether they are a CTC model's own, and not made of a transcript.
    pub(super) is_ctc: bool,
}

impl Frames {
    /// Frames of so many `tokens`, each `hop` seconds long, from time 0.
    pub fn new(logprobs: Vec<f32>, tokens: usize, hop: f64) -> Self {
        let time = |frame| Segment { start: frame as f64 * hop, end: (frame + 1) as f64 * hop };
        Self {
            times: (0..logprobs.len() / tokens).map(time).collect(),
            logprobs,
            tokens,
            is_ctc: true,
        }
    }

    /// Frames that spell the `words` that a recogniser heard, for one that gives no frames of its own.
    /// Their alphabet also has the letters of the `text` that is to be aligned.
    pub fn of_words(words: &[HeardWord<'_>], text: &str) -> (Self, Letters) {
        /// The log probability of a letter that was not heard. With this, one wrong word scores under a half.
        const UNHEARD: f32 = -6.0;
        const BLANK: usize = 0;
        let texts = words.iter().map(|word| word.text).chain([text]);
        let letters = texts.flat_map(plain_letters).chain([' ']).unique().map(String::from);
        let alphabet = Letters::new(once(String::new()).chain(letters).collect(), BLANK);
        let (tokens, mut logprobs, mut times) = (alphabet.size(), Vec::new(), Vec::new());
        for word in words {
            let letters = plain_letters(word.text).collect_vec();
            let (count, Segment { start, end }) = (letters.len(), word.seconds);
            let time = |n: usize| end.min(start + (end - start) * n as f64 / count.max(1) as f64);
            for (n, letter) in letters.into_iter().chain([' ']).enumerate() {
                // The blanks leave room for letters that were not heard.
                for heard in [alphabet.token(letter).unwrap_or(BLANK), BLANK, BLANK] {
                    logprobs.extend((0..tokens).map(|n| if n == heard { 0.0 } else { UNHEARD }));
                    times.push(Segment { start: time(n), end: time(n + 1) });
                }
            }
        }
        (Self { logprobs, tokens, times, is_ctc: false }, alphabet)
    }

    pub(super) fn len(&self) -> usize {
        self.times.len()
    }

    /// The log probability of `token`, which is finite even if the model has no such token.
    pub(super) fn logprob(&self, frame: usize, token: usize) -> f32 {
        const LEAST: f32 = -100.0;
        let row = &self.logprobs[frame * self.tokens..][..self.tokens];
        row.get(token).map_or(LEAST, |logprob| logprob.max(LEAST))
    }

    /// Adds the frames of the clip's next piece, which start at so many `seconds`.
    pub fn append(&mut self, next: Self, seconds: f64) {
        let shift =
            |time: &Segment| Segment { start: time.start + seconds, end: time.end + seconds };
        self.times.extend(next.times.iter().map(shift));
        self.logprobs.extend(next.logprobs);
        (self.tokens, self.is_ctc) = (next.tokens, next.is_ctc);
    }

    /// The likeliest token of each frame, and its log probability.
    pub fn best(&self) -> impl Iterator<Item = (usize, f32)> {
        let best = |row: &[f32]| {
            let token = row.iter().position_min_by(|a, b| b.total_cmp(a)).unwrap_or(0);
            (token, row[token])
        };
        self.logprobs.chunks_exact(self.tokens.max(1)).map(best)
    }
}
