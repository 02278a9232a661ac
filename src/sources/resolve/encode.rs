//! From a reference to an audio file of just that sound.

use std::ops::{Range, RangeInclusive};

use itertools::Itertools;

use super::ffmpeg;
use super::resolver::Resolver;
use crate::audio::{
    self, Container, OpusQuality, Resampler, encode, encode_opus, normalize_loudness,
};
use crate::error::{Error, Result};
use crate::sources::reference::{AudioRef, Stretch};

/// Where an Ogg Opus file has the rate of its input.
const OPUS_RATE: Range<usize> = 40..44;

/// The rates of MP3, from the lowest up.
const MP3_RATES: [u32; 9] = [8000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000];

/// A format that clips can be written in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Codec {
    Flac,
    Wav,
    Opus,
    Mp3,
}

impl Codec {
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Flac => "flac",
            Self::Wav => "wav",
            Self::Opus => "opus",
            Self::Mp3 => "mp3",
        }
    }

    /// The only rates that it can have, if it cannot have all.
    fn rates(self) -> Option<&'static [u32]> {
        match self {
            Self::Flac | Self::Wav => None,
            Self::Opus => Some(&[8000, 12_000, 16_000, 24_000, 48_000]),
            Self::Mp3 => Some(&MP3_RATES),
        }
    }

    /// Its lowest rate that loses nothing of audio at `rate`, or else its highest.
    fn rate_for(self, rate: u32) -> u32 {
        self.rates()
            .and_then(|rates| rates.iter().copied().find_or_last(|&own| own >= rate))
            .unwrap_or(rate)
    }
}

/// The format of the file that is asked for. A property that is `None` may stay as the source has it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Encoding {
    /// Without one, a file that must be encoded anew is FLAC.
    pub codec: Option<Codec>,
    pub rate: Option<u32>,
    /// Bits per sample, 16 or 24. Without it, a file of more than 16 is brought down to 16.
    pub bits: Option<u32>,
    /// Whether the channels are kept apart. If not, they are averaged.
    pub keep_channels: bool,
    /// The loudness to normalise to, in LUFS.
    pub loudness: Option<f64>,
    /// The seconds of silence to add at each end.
    pub pad: f64,
}

impl Encoding {
    /// The loudnesses that can be asked for: from the gate for silence in ITU-R BS.1770 up to full scale.
    pub const LOUDNESS: RangeInclusive<f64> = -70.0..=0.0;
    /// The seconds of silence that can be asked for.
    pub const PAD: RangeInclusive<f64> = 0.0..=30.0;

    /// Refuses a rate or bits that the codec cannot have.
    pub fn check(&self) -> Result<()> {
        let Some((codec, rates)) =
            self.codec.and_then(|codec| Some((codec.suffix(), codec.rates()?)))
        else {
            return Ok(());
        };
        match self.rate.filter(|rate| !rates.contains(rate)) {
            Some(rate) => Err(Error::invalid(format!(
                "{codec} has no rate of {rate} Hz; it has {}",
                rates.iter().join(", ")
            ))),
            None if self.bits.is_some() => {
                Err(Error::invalid(format!("{codec} has no number of bits to choose")))
            }
            None => Ok(()),
        }
    }
}

/// An audio file in memory.
pub struct EncodedAudio {
    pub bytes: Vec<u8>,
    pub suffix: &'static str,
    pub rate: u32,
    pub frames: u64,
    /// Whether it is silent, or would have clipped, at the loudness that was asked for.
    pub misses_loudness: bool,
}

impl Resolver {
    /// The suffix of the file that `audio` is part of, if that file is already in `encoding` and of
    /// a kind that every training library reads, with headers that they can trust.
    pub fn suffix_if_unchanged(
        &self,
        audio: &AudioRef,
        encoding: &Encoding,
    ) -> Result<Option<&'static str>> {
        let format = self.info(&audio.source)?.format;
        let head = self.open(&audio.source)?.slice(0, OPUS_RATE.end as u64).to_vec()?;
        // Opus is decoded at 48 kHz, but libsndfile gives it at the rate that it was made from, up to 24 kHz.
        let made_at =
            head.get(OPUS_RATE).and_then(|bytes| bytes.try_into().ok()).map(u32::from_le_bytes);
        let suffix = match (head.get(..4).unwrap_or_default(), format.codec.as_str()) {
            (b"fLaC", _) => "flac",
            (b"RIFF", "pcm_s16le" | "pcm_s24le") => "wav",
            (b"OggS", "vorbis") => "ogg",
            (b"OggS", "opus") if encoding.rate.is_none() || made_at > Some(24_000) => "opus",
            ([b'I', b'D', b'3', _] | [0xFF, ..], "mp3") => "mp3",
            _ => return Ok(None),
        };
        let has_bits =
            format.bits.map_or(encoding.bits.is_none(), |bits| bits == encoding.bits.unwrap_or(16));
        let is_unchanged = has_bits
            && encoding.loudness.is_none()
            && encoding.pad == 0.0
            && encoding.codec.is_none_or(|codec| codec.suffix() == suffix)
            && encoding.rate.is_none_or(|rate| rate == format.rate);
        let is_regular = || self.with_decoder(&audio.source, |mut decoder| decoder.is_regular());
        Ok((is_unchanged && is_regular()?).then_some(suffix))
    }

    /// `audio` as a file of its own. A whole file that would not change is passed through untouched.
    pub fn clip(&self, audio: &AudioRef, encoding: &Encoding) -> Result<EncodedAudio> {
        let info = self.info(&audio.source)?;
        let channels = if encoding.keep_channels && audio.stretch.channel.is_none() {
            info.format.channels
        } else {
            1
        };
        let frames = audio.stretch.frames(info.frames, info.format.rate);
        if frames.is_empty() {
            // Readers take a file without samples for a broken one.
            let why = format!(
                "no samples from {} s on; leave such rows out with `duration(audio) > 0`",
                audio.stretch.start
            );
            return Err(Error::data(why).about(&audio.source.place));
        }
        let is_whole = frames == (0..info.frames) && channels == info.format.channels;
        if is_whole && let Some(suffix) = self.suffix_if_unchanged(audio, encoding)? {
            self.check_room(audio, audio.source.place.size as usize)?;
            let bytes = self.open(&audio.source)?.to_vec()?;
            return Ok(EncodedAudio {
                bytes,
                suffix,
                rate: info.format.rate,
                frames: info.frames,
                misses_loudness: false,
            });
        }

        let codec = encoding.codec.unwrap_or(Codec::Flac);
        let rate = codec.rate_for(encoding.rate.unwrap_or(info.format.rate));
        let count = audio.stretch.seconds(info.seconds()) * f64::from(rate);
        self.check_room(audio, count as usize * channels * size_of::<f32>())?;
        let read = |channel: usize| {
            let channel = if channels > 1 { Some(channel as u32) } else { audio.stretch.channel };
            self.samples(
                &AudioRef { stretch: Stretch { channel, ..audio.stretch }, ..audio.clone() },
                rate,
            )
        };
        let mut samples = (0..channels).map(read).collect::<Result<Vec<_>>>()?;
        let misses_loudness = encoding
            .loudness
            .is_some_and(|loudness| !normalize_loudness(&mut samples, rate, loudness));
        let silence = vec![0.0; (encoding.pad * f64::from(rate)).round() as usize];
        if !silence.is_empty() {
            samples
                .iter_mut()
                .for_each(|channel| *channel = [&silence[..], channel, &silence].concat());
        }
        let bytes = codec
            .encode(&samples, rate, encoding.bits.unwrap_or(16))
            .map_err(|error| error.about(&audio.source.place))?;
        Ok(EncodedAudio {
            bytes,
            suffix: codec.suffix(),
            rate,
            frames: samples[0].len() as u64,
            misses_loudness,
        })
    }
}

impl Codec {
    fn encode(self, channels: &[Vec<f32>], rate: u32, bits: u32) -> Result<Vec<u8>> {
        let lossless = |container| encode(channels, rate, bits, container).map_err(Error::data);
        let at_opus_rate = |channel: &Vec<f32>| {
            let (mut resampler, mut samples) = (Resampler::new(rate, audio::OPUS_RATE), Vec::new());
            resampler.push(channel, &mut samples);
            resampler.finish(&mut samples);
            samples
        };
        match self {
            Self::Flac => lossless(Container::Flac),
            Self::Wav => lossless(Container::Wav),
            _ if channels.len() > 2 => Err(Error::data(format!(
                "it has {} channels, and {} is written with up to 2",
                channels.len(),
                self.suffix()
            ))),
            Self::Opus => Ok(encode_opus(
                &channels.iter().map(at_opus_rate).collect_vec(),
                OpusQuality::Dataset(rate),
            )?),
            Self::Mp3 => ffmpeg::to_mp3(&lossless(Container::Wav)?),
        }
    }
}
