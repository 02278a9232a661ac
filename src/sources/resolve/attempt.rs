//! Running a built-in decoder, so that a fault of the disk is told from one of the audio.

use super::pcm::Info;
use crate::audio::{AudioError, Decoder, Timeline};
use crate::error::catch_panic;
use crate::storage::extent::Extent;

/// The format and the length, if those can be told without decoding.
pub fn count(decoder: Decoder) -> Result<Option<Info>, AudioError> {
    let format = decoder.format().clone();
    Ok(decoder.count_frames()?.map(|frames| Info { format, frames }))
}

/// Runs `work` on a built-in decoder of `bytes`, which ffmpeg made from a file in `codec` if that is given.
pub fn attempt<T>(
    bytes: Extent,
    timeline: Timeline,
    codec: Option<String>,
    work: impl Fn(Decoder) -> Result<T, AudioError>,
) -> Result<T, AudioError> {
    // Demuxers swallow a failed read, which must not look like bad audio.
    let (bytes, read_errors) = bytes.watch();
    let result = catch_panic(|| work(Decoder::open(bytes, timeline)?.known_as(codec)));
    match read_errors.take() {
        Some(fault) => Err(AudioError::Io(fault.into())),
        None => result.unwrap_or_else(|panic| {
            Err(AudioError::Corrupt(format!("its decoder crashed ({panic})")))
        }),
    }
}
