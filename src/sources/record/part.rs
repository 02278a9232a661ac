//! The part of an audio file that a row of a manifest means.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{About, Error, ErrorKind, Result};
use crate::sources::reference::{Source, Stretch};
use crate::sources::resolve::Resolver;

/// The seconds by which a manifest's times may miss a file's end, through rounding or a codec's delay. Kaldi allows the same.
const TOLERANCE: f64 = 0.5;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Part {
    Stretch(Stretch),
    /// The whole file, unless it is clearly longer than so many seconds.
    First(f64),
    /// From one frame up to another.
    Frames(u64, u64),
}

impl Part {
    pub const WHOLE: Self = Self::Stretch(Stretch { channel: None, start: 0.0, end: None });

    /// From `start` to `end`, in seconds.
    pub fn seconds(start: f64, end: f64) -> Result<Self> {
        Stretch::default().slice(start, end).map(Self::Stretch)
    }

    /// What is added to a file's key for this part of it: any channel, and any start in milliseconds or frames.
    pub fn key_suffix(self) -> String {
        let (channel, start) = match self {
            Self::Stretch(Stretch { channel, start, .. }) => {
                (channel, (start * 1000.0).round() as u64)
            }
            Self::First(_) => (None, 0),
            Self::Frames(start, _) => (None, start),
        };
        let parts = [
            channel.map(|channel| format!("-ch{channel}")),
            (start > 0).then(|| format!("-{start:08}")),
        ];
        parts.into_iter().flatten().collect()
    }

    /// This part as a stretch of `source`. One that runs past the end is refused, since its text would lack its sound.
    pub fn of(self, source: &Arc<Source>, resolver: &Resolver) -> Result<Stretch> {
        let stated = match self {
            Self::Stretch(stretch @ Stretch { start: 0.0, end: None, .. }) => return Ok(stretch),
            Self::Stretch(stretch) => Some(stretch),
            Self::First(_) => Some(Stretch::default()),
            Self::Frames(..) => None,
        };
        let info = match (resolver.info(source), stated) {
            // Whoever reads the sound reports that it cannot be read.
            (Err(error), Some(stretch)) if error.kind() == ErrorKind::Data => return Ok(stretch),
            (info, _) => info?,
        };
        let (total, rate) = (info.seconds(), f64::from(info.format.rate));
        let stretch = match self {
            Self::Stretch(stretch) => stretch,
            Self::First(seconds) => Stretch {
                end: Some(seconds).filter(|end| total > end + TOLERANCE),
                ..Stretch::default()
            },
            Self::Frames(start, end) => {
                // A time is truncated to a frame, so it must not be rounded down.
                let time = |frame: u64| match frame as f64 / rate {
                    time if time * rate < frame as f64 => time.next_up(),
                    time => time,
                };
                Stretch::default().slice(time(start), time(end)).about(&source.place)?
            }
        };
        match stretch.end.unwrap_or(stretch.start) {
            end if end > total + TOLERANCE => {
                let why = format!(
                    "a segment runs to {end:.2} s, past the end of the audio at {total:.2} s"
                );
                Err(Error::data(why).about(&source.place))
            }
            _ => Ok(stretch),
        }
    }
}
