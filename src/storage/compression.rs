//! The compressions of whole files that can be read, which are told from the content.

use std::fmt;
use std::io::Read;

use flate2::read::MultiGzDecoder;

use super::extent::Extent;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compression {
    Gzip,
}

impl Compression {
    /// The compression of `bytes`, if they have one. One that cannot be read is an error.
    pub fn detect(bytes: &Extent) -> Result<Option<Self>> {
        match bytes.slice(0, 6).to_vec()?[..] {
            [0x1F, 0x8B, ..] => Ok(Some(Self::Gzip)),
            [0x28, 0xB5, 0x2F, 0xFD, ..]
            | [0xFD, b'7', b'z', b'X', b'Z', 0]
            | [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41] => {
                Err(Error::data("compressed with zstd, xz or bzip2; unpack it, or use gzip"))
            }
            _ => Ok(None),
        }
    }

    /// A reader of the content of `compressed`.
    pub fn decoder<'a>(self, compressed: impl Read + Send + 'a) -> Box<dyn Read + Send + 'a> {
        match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(compressed)),
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gzip => "gzip",
        })
    }
}
