//! From packets to samples.

use symphonia::core::codecs::audio::well_known::{self as id, profiles};
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder, AudioDecoderOptions};
use symphonia::core::errors::Error as SymphoniaError;
use symphonia::core::packet::Packet;

use super::format::{Block, Decoded, Format};
use super::mp3::Mp3;
use super::opus::Opus;
use crate::audio::{AudioError, Result};

pub enum Codec {
    Symphonia(Box<dyn AudioDecoder>),
    Mp3(Mp3),
    Opus(Opus),
}

impl Codec {
    pub fn new(parameters: &AudioCodecParameters) -> Result<Self> {
        if parameters.codec == id::CODEC_ID_OPUS {
            return Opus::new(parameters.extra_data.as_deref().unwrap_or_default()).map(Self::Opus);
        }
        if parameters.codec == id::CODEC_ID_MP3 {
            return Ok(Self::Mp3(Mp3::new(parameters)));
        }
        // Only Vorbis is trimmed by its decoder.
        let options =
            AudioDecoderOptions::default().gapless(parameters.codec == id::CODEC_ID_VORBIS);
        match symphonia::default::get_codecs().make_audio_decoder(parameters, &options) {
            Ok(decoder) => Ok(Self::Symphonia(decoder)),
            Err(SymphoniaError::Unsupported(_)) => {
                Err(AudioError::Unsupported(unsupported_name(parameters).into()))
            }
            Err(error) => Err(error.into()),
        }
    }

    pub fn format(&self) -> Format {
        match self {
            Self::Opus(opus) => Format {
                codec: "opus".into(),
                rate: Opus::RATE,
                channels: opus.channels(),
                bits: None,
            },
            Self::Mp3(mp3) => mp3.format.clone(),
            Self::Symphonia(decoder) => {
                Format::of(decoder.codec_info().short_name, decoder.codec_params())
            }
        }
    }

    pub fn decode(&mut self, packet: &Packet, block: &mut Block) -> Result<Decoded> {
        match self {
            Self::Opus(opus) => Ok(opus.decode(&packet.data, block)),
            Self::Mp3(mp3) => Ok(mp3.decode(&packet.data, block)),
            Self::Symphonia(decoder) => decode(decoder.as_mut(), packet, block),
        }
    }
}

fn decode(decoder: &mut dyn AudioDecoder, packet: &Packet, block: &mut Block) -> Result<Decoded> {
    match decoder.decode(packet) {
        Ok(buffer) => {
            block.rate = buffer.spec().rate();
            block.channels = buffer.spec().channels().count();
            buffer.copy_to_vec_interleaved(&mut block.samples);
            Ok(Decoded::Samples)
        }
        // A decoder reads only its packet, so an I/O error is a packet that ends too soon.
        Err(SymphoniaError::DecodeError(_) | SymphoniaError::IoError(_)) => Ok(Decoded::Damaged),
        Err(error) => Err(error.into()),
    }
}

fn unsupported_name(parameters: &AudioCodecParameters) -> &'static str {
    match (parameters.codec, parameters.profile) {
        (
            id::CODEC_ID_AAC,
            Some(profiles::CODEC_PROFILE_AAC_HE | profiles::CODEC_PROFILE_AAC_HE_V2),
        ) => "HE-AAC",
        (id::CODEC_ID_AAC, _) => "HE-AAC or surround AAC",
        (id::CODEC_ID_AC3 | id::CODEC_ID_EAC3, _) => "AC-3",
        (id::CODEC_ID_DCA, _) => "DTS",
        (id::CODEC_ID_SPEEX, _) => "Speex",
        (id::CODEC_ID_WAVPACK, _) => "WavPack",
        (id::CODEC_ID_WMA, _) => "WMA",
        _ => "in a codec that is not built in",
    }
}
