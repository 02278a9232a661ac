//! The export formats, and what each must implement.

use std::fs::File;

use super::sample::Sample;
use crate::error::Result;

/// An export's format, with its options. The `Debug` form is part of an export's digest, by which a rerun recognises the export.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    HuggingFace,
    WebDataset { gzip: bool },
    Nemo,
    Lhotse,
    LjSpeech { lists_speakers: bool },
    AudioFolder,
    Kaldi,
    Tensors { batch_size: usize },
    Subtitles(SubtitleFormat),
}

impl Format {
    /// Whether a row points at an audio file, and does not hold its audio.
    pub fn has_audio_files(self) -> bool {
        matches!(
            self,
            Self::Nemo | Self::Lhotse | Self::LjSpeech { .. } | Self::AudioFolder | Self::Kaldi
        )
    }

    /// Whether its files have the absolute paths of its clips.
    pub fn has_absolute_paths(self) -> bool {
        matches!(self, Self::Lhotse | Self::Kaldi)
    }
}

/// A format of texts or speakers with times, which has a file for each recording and no audio.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SubtitleFormat {
    Srt,
    Vtt,
    TextGrid,
    Ctm,
    Rttm,
}

/// What an export holds of one split.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Split {
    /// The split's name, such as `train`.
    pub name: String,
    /// The number of its data files.
    pub files: usize,
    /// The number of its rows.
    pub rows: u64,
    /// The length of its audio.
    pub seconds: f64,
    /// The size of its data files.
    pub bytes: u64,
}

/// A format's files.
pub trait FileFormat {
    /// The path of a split's file `index`, of `count`.
    fn path(&self, split: &str, index: usize, count: usize) -> String;

    fn begin(&self, file: File) -> Result<Box<dyn SplitWriter>>;

    /// The paths and texts of files that describe the others. They are put in place last.
    fn descriptions(&self, _splits: &[Split]) -> Vec<(String, String)> {
        Vec::new()
    }
}

/// One file of one split.
pub trait SplitWriter {
    /// Whether the file would still be within `limit` bytes with `sample` in it.
    fn has_room(&self, _sample: &Sample, _limit: u64) -> Result<bool> {
        Ok(true)
    }

    fn write(&mut self, sample: Sample) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<File>;
}
