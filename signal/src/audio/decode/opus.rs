//! Decoding Opus packets with a Rust translation of libopus. Symphonia demuxes Opus but has no decoder
//! for it (<https://github.com/pdeljanov/Symphonia/issues/8>), and its libopus adapter needs CMake to build.

use std::ptr::NonNull;

use unsafe_libopus::{
    OpusMSDecoder, opus_multistream_decode_float, opus_multistream_decoder_create,
    opus_multistream_decoder_destroy,
};

use super::format::{Block, Decoded};
use crate::audio::{AudioError, Result};

/// The most frames that one Opus packet decodes to: 120 ms.
const MAX_FRAMES: usize = 5760;

pub struct Opus {
    state: NonNull<OpusMSDecoder>,
    channels: usize,
    gain: f32,
}

/// The frames of encoder delay that the identification header `head` declares.
pub fn pre_skip(head: &[u8]) -> u64 {
    head.get(10..12).map_or(0, |field| u16::from_le_bytes([field[0], field[1]]).into())
}

impl Opus {
    pub const RATE: u32 = 48_000;

    /// A decoder for the identification header `head`, which section 5.1 of RFC 7845 defines.
    pub fn new(head: &[u8]) -> Result<Self> {
        let bad_header = || AudioError::Corrupt("its Opus header is damaged".into());
        let (fixed, table) = head.split_at_checked(19).ok_or_else(bad_header)?;
        let (channels, family) = (fixed[9], fixed[18]);
        let (streams, coupled, mapping) = match (family, table) {
            (0, _) => (1, u8::from(channels == 2), &[0, 1][..]),
            (_, [streams, coupled, mapping @ ..]) => (*streams, *coupled, mapping),
            _ => return Err(bad_header()),
        };
        if mapping.len() < usize::from(channels) {
            return Err(bad_header());
        }
        let mut status = 0;
        // SAFETY: `mapping` has an entry per channel. libopus checks the rest, and returns null.
        let state = unsafe {
            opus_multistream_decoder_create(
                Self::RATE as i32,
                channels.into(),
                streams.into(),
                coupled.into(),
                mapping.as_ptr(),
                &mut status,
            )
        };
        let decibels = f32::from(i16::from_le_bytes([fixed[16], fixed[17]])) / 256.0;
        Ok(Self {
            state: NonNull::new(state).ok_or_else(bad_header)?,
            channels: channels.into(),
            gain: 10_f32.powf(decibels / 20.0),
        })
    }

    pub fn channels(&self) -> usize {
        self.channels
    }

    pub fn decode(&mut self, packet: &[u8], block: &mut Block) -> Decoded {
        let Ok(len @ 1..) = i32::try_from(packet.len()) else { return Decoded::Damaged };
        (block.rate, block.channels) = (Self::RATE, self.channels);
        block.samples.resize(MAX_FRAMES * self.channels, 0.0);
        // SAFETY: the state is live and ours alone, and the output has room for `MAX_FRAMES`.
        let frames = unsafe {
            let output = block.samples.as_mut_ptr();
            opus_multistream_decode_float(
                self.state.as_ptr(),
                packet.as_ptr(),
                len,
                output,
                MAX_FRAMES as i32,
                0,
            )
        };
        let Ok(frames) = usize::try_from(frames) else { return Decoded::Damaged };
        block.samples.truncate(frames * self.channels);
        block.samples.iter_mut().for_each(|sample| *sample *= self.gain);
        Decoded::Samples
    }
}

impl Drop for Opus {
    fn drop(&mut self) {
        // SAFETY: the state came from `opus_multistream_decoder_create`, and is not used again.
        unsafe { opus_multistream_decoder_destroy(self.state.as_ptr()) }
    }
}
