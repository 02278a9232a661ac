//! A file that has a line of text for each row.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use flate2::write::GzEncoder;

use super::format::SplitWriter;
use super::sample::Sample;
use crate::error::Result;

pub struct Lines<W, F> {
    sink: W,
    /// Makes a row's line, without its end.
    line: F,
    finish: fn(W) -> io::Result<File>,
}

impl<F: Fn(&Sample) -> Result<String> + 'static> Lines<BufWriter<File>, F> {
    pub fn plain(file: File, line: F) -> Box<Self> {
        let finish =
            |sink: BufWriter<File>| sink.into_inner().map_err(io::IntoInnerError::into_error);
        Box::new(Self { sink: BufWriter::new(file), line, finish })
    }
}

impl<F: Fn(&Sample) -> Result<String> + 'static> Lines<GzEncoder<File>, F> {
    pub fn gzip(file: File, line: F) -> Box<Self> {
        let sink = GzEncoder::new(file, flate2::Compression::default());
        Box::new(Self { sink, line, finish: GzEncoder::finish })
    }
}

impl<W: Write, F: Fn(&Sample) -> Result<String>> SplitWriter for Lines<W, F> {
    fn write(&mut self, sample: Sample) -> Result<()> {
        Ok(self.sink.write_all(((self.line)(&sample)? + "\n").as_bytes())?)
    }

    fn finish(self: Box<Self>) -> Result<File> {
        Ok((self.finish)(self.sink)?)
    }
}

/// The words of `text`, without the white space and control characters that would break a line or that Kaldi refuses.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty())
}
