//! Stretches of a recording: finding them in speech probabilities, splitting and merging them.

mod cover;
mod merge;
mod random;
mod segment;
mod speech;
mod split;
mod windows;

pub use cover::{covered, joined, share_covered, within};
pub use merge::{Chunk, MergeRules, merge};
pub use random::Draws;
pub use segment::Segment;
pub use speech::{SpeechRules, find_speech};
pub use split::split_at_quietest;
pub use windows::fixed_windows;
