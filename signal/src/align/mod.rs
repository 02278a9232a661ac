//! Putting a known text to its audio.
//!
//! For a clip and its transcript, [`force`] finds each word in a model's [`Frames`]. For hours of audio and a
//! loose text, [`Source::clips`] finds the passages that a recogniser heard, and cuts them into sentences.
//! [`sentences`] cuts by the recogniser's own punctuation instead.

mod clips;
mod cuts;
mod fit;
mod forced;
mod frames;
mod gaps;
mod heard;
mod passages;
mod sentences;
mod sounds;
mod source;
mod spelling;
mod trellis;

pub use self::clips::Clip;
pub use self::cuts::{ClipRules, Flaw};
pub use self::forced::{AlignedWord, Alignment, force, table_bytes};
pub use self::frames::Frames;
pub use self::heard::HeardWord;
pub use self::sentences::{Sentence, sentences};
pub use self::source::Source;
pub use self::spelling::{Alphabet, Letters};
