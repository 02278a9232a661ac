//! Stretches of a recording: finding them in speech probabilities, splitting and merging them.

mod merge;
mod random;
mod speech;
mod split;
mod windows;

pub use merge::{Chunk, MergeRules, merge};
pub use random::Draws;
pub use speech::{SpeechRules, find_speech};
pub use split::split_at_quietest;
pub use windows::fixed_windows;

/// A stretch of audio, in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Segment {
    pub start: f64,
    pub end: f64,
}

impl Segment {
    pub fn seconds(&self) -> f64 {
        self.end - self.start
    }
}
