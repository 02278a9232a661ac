//! Decoding MP3 packets with a port of minimp3, which takes half the time of Symphonia's decoder.

use nanomp3_core::{Decoder, MAX_SAMPLES_PER_FRAME};
use symphonia::core::codecs::audio::AudioCodecParameters;

use super::format::{Block, Decoded, Format};

/// The most frames that one MP3 packet decodes to.
pub const MP3_FRAMES: u64 = 1152;

pub struct Mp3 {
    decoder: Box<Decoder>,
    pub format: Format,
}

impl Mp3 {
    pub fn new(parameters: &AudioCodecParameters) -> Self {
        Self { decoder: Box::default(), format: Format::of("mp3", parameters) }
    }

    pub fn decode(&mut self, frame: &[u8], block: &mut Block) -> Decoded {
        block.samples.resize(MAX_SAMPLES_PER_FRAME, 0.0);
        let Ok(found) = self.decoder.decode(frame, &mut block.samples).1 else {
            return Decoded::Damaged;
        };
        (block.rate, block.channels) = (found.sample_rate, found.channels.num().into());
        block.samples.truncate(found.samples_produced * block.channels);
        Decoded::Samples
    }
}
