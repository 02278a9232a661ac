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
mod mp3;
mod mp4;
mod opus;
mod pcm;

pub use self::decoder::Decoder;
pub use self::format::{Format, RATES};
