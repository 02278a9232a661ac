//! What a recogniser makes of a clip.

use std::ops::Range;

/// A word or a segment, and when it is said.
pub struct TimedText {
    pub seconds: Range<f64>,
    pub text: String,
}

impl TimedText {
    pub fn new(start: f64, end: f64, text: &str) -> Self {
        // Rounded to nanoseconds, a sum of times prints as the decimal that it is.
        let round = |seconds: f64| (seconds * 1e9).round() / 1e9;
        Self { seconds: round(start)..round(end), text: text.trim().into() }
    }
}

/// A clip's text and the model's measures of it. A measure that the model does not have is `None`.
#[derive(Default)]
pub struct Transcript {
    pub text: String,
    pub language: String,
    pub language_prob: Option<f64>,
    pub avg_logprob: Option<f64>,
    pub no_speech_prob: Option<f64>,
    pub compression_ratio: f64,
    /// Whether decoding hit the limit on tokens before the end of the text.
    pub truncated: bool,
    /// The highest temperature at which any of the text was sampled, or 0.
    pub temperature: f64,
    /// Whether any of the text is still repetitive, unsure or truncated.
    pub suspect: bool,
    pub segments: Vec<TimedText>,
    /// The words, each with its probability.
    pub words: Vec<(TimedText, f64)>,
}
