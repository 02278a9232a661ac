//! Greedy decoding of a batch.
//!
//! All rows start together and are never padded, so each goes through exactly the arithmetic that
//! it would alone.

use super::network::{Memory, Network};
use super::vocabulary::{Language, Token, Vocabulary};
use crate::error::Result;

/// What Whisper made of one window.
pub struct Decoded {
    pub tokens: Vec<Token>,
    pub language: Language,
    pub language_prob: f64,
    pub no_speech_prob: f64,
    /// The sum over the tokens, and over the end of text if it was reached.
    pub logprob: f64,
    pub truncated: bool,
}

impl Decoded {
    pub fn avg_logprob(&self) -> f64 {
        self.logprob / (self.tokens.len() + 1) as f64
    }
}

/// One row of a batch.
pub trait Row {
    /// The language to transcribe in, or `None` to detect it.
    fn language(&self) -> Option<&Language>;
    /// Whether nobody waits for the result any more.
    fn is_cancelled(&self) -> bool;
    fn finish(&mut self, decoded: Decoded);
}

/// Decodes the `rows` that are encoded in `memory`. Each is finished and removed as soon as it is done.
pub fn decode(
    network: &Network,
    vocabulary: &Vocabulary,
    max_tokens: usize,
    memory: &mut Memory,
    rows: &mut Vec<impl Row>,
) -> Result<()> {
    let mut logits = network.step(&vec![vocabulary.start; rows.len()], memory)?;
    let mut states: Vec<Decoded> = rows
        .iter()
        .zip(logits.rows()?)
        .map(|(row, logits)| begin(vocabulary, row.language(), logits))
        .collect();

    let mut next: Vec<Token> =
        states.iter().flat_map(|state| vocabulary.prompt(&state.language)).collect();
    while !rows.is_empty() {
        let mut logits = network.step(&next, memory)?;
        let done: Vec<bool> = states
            .iter_mut()
            .zip(logits.rows()?)
            .map(|(state, logits)| advance(vocabulary, max_tokens, state, logits))
            .collect();
        for index in (0..rows.len()).rev() {
            if done[index] || rows[index].is_cancelled() {
                memory.swap_remove(index);
                rows.swap_remove(index).finish(states.swap_remove(index));
            }
        }
        next = states.iter().filter_map(|state| state.tokens.last().copied()).collect();
    }
    Ok(())
}

/// Reads the language and the chance of silence from the unmasked logits after the start token.
fn begin(vocabulary: &Vocabulary, chosen: Option<&Language>, logits: &[f32]) -> Decoded {
    let score = |language: &Language| language.token.map_or(0.0, |token| logits[token as usize]);
    let scores: Vec<f32> = vocabulary.languages.iter().map(score).collect();
    let language = chosen.unwrap_or(&vocabulary.languages[arg_max(&scores)]);
    Decoded {
        tokens: Vec::new(),
        language: language.clone(),
        language_prob: (f64::from(score(language)) - log_sum_exp(&scores)).exp(),
        no_speech_prob: (f64::from(logits[vocabulary.no_speech as usize]) - log_sum_exp(logits))
            .exp(),
        logprob: 0.0,
        truncated: false,
    }
}

/// Takes the best token that is allowed. Gives whether the row is done.
fn advance(
    vocabulary: &Vocabulary,
    max_tokens: usize,
    state: &mut Decoded,
    logits: &mut [f32],
) -> bool {
    let not_first = if state.tokens.is_empty() { &vocabulary.suppressed_first[..] } else { &[] };
    for &token in vocabulary.suppressed.iter().chain(not_first) {
        logits[token as usize] = f32::NEG_INFINITY;
    }
    let best = arg_max(logits);
    state.logprob += f64::from(logits[best]) - log_sum_exp(logits);
    if best == vocabulary.end as usize {
        return true;
    }
    state.tokens.push(best as Token);
    state.truncated = state.tokens.len() >= max_tokens;
    state.truncated
}

fn max(scores: &[f32]) -> f32 {
    scores.iter().copied().fold(f32::NEG_INFINITY, f32::max)
}

fn arg_max(scores: &[f32]) -> usize {
    let max = max(scores);
    scores.iter().position(|&score| score == max).unwrap_or(0)
}

fn log_sum_exp(scores: &[f32]) -> f64 {
    // Nearly all of a vocabulary is this far below the best token, and together adds under 1e-6.
    const NEGLIGIBLE: f32 = 25.0;
    let max = max(scores);
    let weighty = scores.iter().filter(|&&score| score > max - NEGLIGIBLE);
    f64::from(max) + weighty.map(|score| f64::from((score - max).exp())).sum::<f64>().ln()
}
