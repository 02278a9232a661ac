//! One item of subtitles or of a TextGrid.

/// What is said from one time to another, in seconds.
#[derive(Debug, Default, PartialEq)]
pub struct Cue {
    pub start: f64,
    pub end: f64,
    /// On one line, without markup.
    pub text: String,
    /// WebVTT's voice.
    pub speaker: Option<String>,
    /// A TextGrid's tier.
    pub tier: Option<String>,
}
