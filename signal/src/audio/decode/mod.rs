//! From the bytes of an audio file to blocks of samples. The format is found from the content.
//!
//! Symphonia does most of the work, in `demux` and `codec`. The modules that are named for a format
//! cover what it leaves out, and each says what that is.

mod aac;
mod bytes;
mod codec;
mod decoder;
mod demux;
mod format;
mod gaps;
mod magic;
mod matroska;
mod metadata;
mod mp3;
mod mp3_frames;
mod mp4;
mod opus;
mod pcm;
mod tags;

pub use self::decoder::Decoder;
pub use self::format::{Format, RATES, Timeline};
pub use self::magic::{has_one_timeline, is_transport_stream};
pub use self::metadata::Tags;
