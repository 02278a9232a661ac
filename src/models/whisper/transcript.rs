//! From the decoded windows of a clip to its transcript.

use itertools::Itertools;

use super::greedy::Decoded;
use super::vocabulary::Vocabulary;
use crate::error::{Error, Result};
use crate::text::compression_ratio;

/// Languages that are written without spaces between words.
const UNSPACED: [&str; 7] = ["zh", "yue", "ja", "th", "lo", "my", "km"];

#[derive(Clone, Debug)]
pub struct Transcript {
    pub text: String,
    pub language: String,
    pub language_prob: f64,
    pub avg_logprob: f64,
    pub no_speech_prob: f64,
    pub compression_ratio: f64,
    /// Whether decoding hit the limit on tokens before the end of the text.
    pub truncated: bool,
}

impl Transcript {
    /// The language is that of the window with the most text. The measures are those of the whole,
    /// except that a loop in any window shows in `compression_ratio`.
    pub(super) fn join(
        windows: &[Decoded],
        is_blank: bool,
        vocabulary: &Vocabulary,
    ) -> Result<Self> {
        let main = windows.iter().rev().max_by_key(|window| window.tokens.len());
        let main = main.ok_or_else(|| Error::internal("a clip has no window"))?;
        let texts: Vec<String> = windows
            .iter()
            .filter(|window| !is_blank && !is_silence(window))
            .map(|window| vocabulary.text(&window.tokens))
            .try_collect()?;
        let space = if UNSPACED.contains(&main.language.code.as_str()) { "" } else { " " };
        let steps: usize = windows.iter().map(|window| window.tokens.len() + 1).sum();
        Ok(Self {
            text: texts.iter().filter(|text| !text.is_empty()).join(space),
            language: main.language.code.clone(),
            language_prob: main.language_prob,
            avg_logprob: windows.iter().map(|window| window.logprob).sum::<f64>() / steps as f64,
            no_speech_prob: windows.iter().map(|window| window.no_speech_prob).fold(1.0, f64::min),
            compression_ratio: texts.iter().map(|text| compression_ratio(text)).fold(0.0, f64::max),
            truncated: windows.iter().any(|window| window.truncated),
        })
    }
}

/// Whisper's own test: it expected no speech, and is unsure of the words it then gave.
fn is_silence(window: &Decoded) -> bool {
    window.no_speech_prob > 0.6 && window.avg_logprob() < -1.0
}
