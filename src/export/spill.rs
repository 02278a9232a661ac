//! A temporary file of byte strings that can be read back in any order.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;

use crate::error::{About, Result};
use crate::jobs::scratch_file;
use crate::storage::extent::Extent;

const NAME: &str = "a temporary file (TMPDIR moves it)";

pub struct SpillWriter {
    file: BufWriter<File>,
    len: u64,
}

impl SpillWriter {
    pub fn new() -> Result<Self> {
        Ok(Self { file: BufWriter::new(scratch_file()?), len: 0 })
    }

    /// Appends `bytes`, and gives their range in the file.
    pub fn put(&mut self, bytes: &[u8]) -> Result<Range<u64>> {
        self.file.write_all(bytes).about(NAME)?;
        self.len += bytes.len() as u64;
        Ok(self.len - bytes.len() as u64..self.len)
    }

    pub fn finish(self) -> Result<SpillFile> {
        let file =
            self.file.into_inner().map_err(std::io::IntoInnerError::into_error).about(NAME)?;
        Extent::of_open_file(file, NAME.as_ref()).map(SpillFile)
    }
}

pub struct SpillFile(Extent);

impl SpillFile {
    pub fn get(&self, place: &Range<u64>) -> Result<Vec<u8>> {
        self.0.slice(place.start, place.end - place.start).to_vec()
    }
}
