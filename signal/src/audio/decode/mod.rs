//! From the bytes of an audio file to blocks of samples. The format is found from the content.
//!
//! Symphonia does most of the work. The other modules here cover what it leaves out, and this one
//! keeps the timeline: encoder delay is dropped, and a damaged packet becomes silence of its length.

mod aac;
mod codec;
mod demux;
mod mp3;
mod mp4;
mod opus;
mod pcm;

use std::collections::VecDeque;
use std::io::{self, Read, Seek};

use symphonia::core::errors::Error as SymphoniaError;
use symphonia::core::packet::Packet;

use self::codec::Codec;
use self::demux::{Demuxer, Length};
use super::{AudioError, Result};

pub const RATES: std::ops::RangeInclusive<u32> = 1_000..=768_000;
const MAX_CHANNELS: usize = 64;
/// Two days at 48 kHz. A few megabytes of FLAC can hold more silence than any disk.
const MAX_FRAMES: u64 = 1 << 33;
/// The most that one MP3 packet decodes to.
const MP3_FRAMES: u64 = 1152;

/// The bytes of one audio file.
pub trait Encoded: Read + Seek + Send + Sync + 'static {}

impl<T: Read + Seek + Send + Sync + 'static> Encoded for T {}

/// What kind of audio a file holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Format {
    /// As ffmpeg names it: `flac`, `mp3`, `pcm_s16le`.
    pub codec: String,
    pub rate: u32,
    pub channels: usize,
    /// Per sample, unless the codec is lossy.
    pub bits: Option<u32>,
}

fn check_shape(rate: u32, channels: usize) -> Result<()> {
    if rate == 0 || channels == 0 {
        Err(AudioError::Corrupt(format!("its header says {rate} Hz and {channels} channels")))
    } else if !RATES.contains(&rate) {
        Err(AudioError::OverLimit(format!(
            "a rate of {rate} Hz is outside the limits of {} to {} Hz",
            RATES.start(),
            RATES.end()
        )))
    } else if channels > MAX_CHANNELS {
        Err(AudioError::OverLimit(format!(
            "{channels} channels are more than the limit of {MAX_CHANNELS}"
        )))
    } else {
        Ok(())
    }
}

/// Interleaved samples. Files joined end to end can change rate and channels between blocks.
#[derive(Default)]
pub struct Block {
    pub rate: u32,
    pub channels: usize,
    pub samples: Vec<f32>,
}

impl Block {
    fn frames(&self) -> u64 {
        (self.samples.len() / self.channels) as u64
    }

    fn keep(&mut self, frames: std::ops::Range<u64>) {
        self.samples.truncate(frames.end as usize * self.channels);
        self.samples.drain(..frames.start as usize * self.channels);
    }
}

pub struct Decoder {
    demuxer: Demuxer,
    codec: Codec,
    format: Format,
    block: Block,
    frames: u64,
    packets: u64,
    damaged: u64,
    /// Whether it has gone by packets' own times, which must then follow on from each other.
    trusts_times: bool,
}

impl Decoder {
    /// Reads the headers.
    pub fn open(bytes: impl Encoded) -> Result<Self> {
        let demuxer = Demuxer::open(bytes)?;
        let codec = Codec::new(demuxer.parameters())?;
        let format = codec.format();
        check_shape(format.rate, format.channels)?;
        if let Length::Declared(frames) = demuxer.length() {
            check_length(frames)?;
        }
        let block = Block { rate: format.rate, channels: format.channels, samples: Vec::new() };
        Ok(Self {
            demuxer,
            codec,
            format,
            block,
            frames: 0,
            packets: 0,
            damaged: 0,
            trusts_times: false,
        })
    }

    /// Reports `codec` as this file's, because another decoder made the file from one in that codec.
    pub fn known_as(mut self, codec: Option<String>) -> Self {
        self.format.codec = codec.unwrap_or(self.format.codec);
        self
    }

    pub fn format(&self) -> &Format {
        &self.format
    }

    /// How many frames decoding would give, where headers or packet sizes say so exactly.
    pub fn count_frames(mut self) -> Result<Option<u64>> {
        match self.demuxer.length() {
            Length::Declared(frames) => Ok(Some(frames)),
            Length::SumOfPackets => self.demuxer.sum_packets(),
            Length::Unknown => Ok(None),
        }
    }

    /// Whether the headers tell the truth about its length, as other libraries take for granted.
    pub fn is_regular(&mut self) -> Result<bool> {
        self.demuxer.is_regular()
    }

    /// The frame at which the next block starts.
    pub fn position(&self) -> u64 {
        self.frames
    }

    /// Moves on to `frame` or a little before it, if the format allows that with no change to the
    /// samples. The file must have one rate throughout.
    pub fn skip_to(&mut self, frame: u64) -> Result<()> {
        if matches!(self.codec, Codec::Mp3(_)) {
            return self.skip_mp3_to(frame);
        }
        self.trusts_times = self.format.codec == "flac";
        // A file that was cut from a stream numbers its frames from wherever that was.
        if self.trusts_times && frame > 0 {
            self.next_block()?;
        }
        self.frames = self.demuxer.seek(frame)?;
        Ok(())
    }

    /// An MP3 packet borrows up to 511 bytes from those before it, and overlaps the last of them. So
    /// the packets that have a few times that much are decoded and dropped.
    fn skip_mp3_to(&mut self, frame: u64) -> Result<()> {
        const HEADERS: usize = 38;
        let payload = |packet: &Packet| packet.data.len().saturating_sub(HEADERS).clamp(1, 256);
        let (mut recent, mut bytes) = (VecDeque::new(), 0);
        while self.frames + MP3_FRAMES < frame
            && let Some(packet) = self.demuxer.next_packet()?
        {
            let kept = self.demuxer.trim(&packet, self.demuxer.frames_in(&packet));
            self.frames += kept.end - kept.start;
            bytes += payload(&packet);
            recent.push_back(packet);
            while bytes > 4096 {
                bytes -= recent.pop_front().as_ref().map_or(0, payload);
            }
        }
        recent.iter().try_for_each(|packet| self.codec.decode(packet, &mut self.block).map(drop))
    }

    /// The next block, which may be empty, or `None` at the end.
    pub fn next_block(&mut self) -> Result<Option<&Block>> {
        let Some(packet) = self.demuxer.next_packet()? else {
            return self.check_whole().map(|()| None);
        };
        if self.demuxer.take_restart() {
            self.codec = Codec::new(self.demuxer.parameters())?;
        }
        if self.trusts_times && packet.pts.get() as u64 != self.frames {
            return Err(AudioError::Corrupt("some of its frames are missing".into()));
        }
        self.packets += 1;
        if self.codec.decode(&packet, &mut self.block)?.is_damaged() {
            self.damaged += 1;
            self.block.samples.clear();
            let frames = self.demuxer.frames_in(&packet) as usize;
            self.block.samples.resize(frames * self.block.channels, 0.0);
        }
        // A codec's own header may say something else than the container's.
        check_shape(self.block.rate, self.block.channels)?;
        let kept = self.demuxer.trim(&packet, self.block.frames());
        self.block.keep(kept);
        self.frames += self.block.frames();
        check_length(self.frames).map(|()| Some(&self.block))
    }

    fn check_whole(&self) -> Result<()> {
        if self.damaged * 2 > self.packets {
            let Self { damaged, packets, .. } = self;
            return Err(AudioError::Corrupt(format!(
                "{damaged} of its {packets} packets are damaged"
            )));
        }
        match self.demuxer.length() {
            Length::Declared(frames) if self.frames < frames => {
                let seconds = |frames: u64| frames as f64 / f64::from(self.format.rate);
                let (found, declared) = (seconds(self.frames), seconds(frames));
                Err(AudioError::Corrupt(format!(
                    "cut off or damaged: only {found:.2} s of {declared:.2} s can be read"
                )))
            }
            _ => Ok(()),
        }
    }
}

fn check_length(frames: u64) -> Result<()> {
    match frames {
        ..=MAX_FRAMES => Ok(()),
        _ => Err(AudioError::OverLimit(format!(
            "it is longer than the limit of {MAX_FRAMES} frames"
        ))),
    }
}

impl From<SymphoniaError> for AudioError {
    fn from(error: SymphoniaError) -> Self {
        match error {
            SymphoniaError::IoError(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Self::Corrupt("cut off inside its header".into())
            }
            SymphoniaError::IoError(error) => Self::Io(error),
            SymphoniaError::Unsupported(what) => {
                Self::Unsupported(format!("not supported ({what})"))
            }
            SymphoniaError::LimitError(limit) => Self::OverLimit(limit.into()),
            other => Self::Corrupt(other.to_string()),
        }
    }
}

/// Up to `len` bytes from `position`; fewer only at the end of the file.
fn read_at(bytes: &mut impl Encoded, position: u64, len: u64) -> io::Result<Vec<u8>> {
    bytes.seek(io::SeekFrom::Start(position))?;
    let mut found = Vec::with_capacity(len.min(1 << 16) as usize);
    bytes.take(len).read_to_end(&mut found)?;
    Ok(found)
}
