//! A file of text and times for each recording: SRT, WebVTT, a TextGrid, a CTM or an RTTM.

mod cues;
mod row;
pub mod select;
mod text;

use std::fs::File;
use std::io::Write;

use itertools::Itertools;

use self::row::Row;
use super::format::{FileFormat, SplitWriter, SubtitleFormat};
use super::names::UniqueNames;
use super::rows::SpilledRows;
use super::sample::Sample;
use crate::error::{Error, Result};

pub struct Subtitles {
    format: SubtitleFormat,
    /// The path of each recording's file, without its suffix.
    stems: Vec<String>,
}

impl Subtitles {
    /// The files for `rows` in this `order`. All rows are checked now, before anything is written.
    pub fn new(format: SubtitleFormat, rows: &SpilledRows, order: &[usize]) -> Result<Self> {
        let (mut stems, mut names, mut last) = (Vec::new(), UniqueNames::default(), None);
        for &position in order {
            let row = Row::of(&rows.get(position)?.fields)?;
            if format == SubtitleFormat::Ctm && row.timed_words().is_none() {
                return Err(Error::invalid(format!(
                    "{} has no times for its words at {} s, which a CTM needs; transcribe with --timestamps words, or select align(audio, text)['words'] AS words, as a corrected text needs",
                    row.src_key, row.tstart
                )));
            }
            if format == SubtitleFormat::Rttm
                && row.speaker_turns().any(|turn| turn.speaker.is_none())
            {
                return Err(Error::invalid(format!(
                    "a turn of {} has no speaker, which an RTTM needs; transcribe with --diarize, or leave it out with --where",
                    row.src_key
                )));
            }
            if last.replace(row.recording.clone()) != Some(row.recording) {
                stems.push(names.unique(safe_path(&row.src_key)));
            }
        }
        Ok(Self { format, stems })
    }
}

/// A recording's `key` as a path below the export's folder. It keeps its folders and dots, so that a player finds it by its audio.
fn safe_path(key: &str) -> String {
    const MAX_BYTES: usize = 200;
    let part = |part: &str| {
        let safe = part.replace(|c: char| c.is_control() || "\\:*?\"<>|".contains(c), "_");
        let safe = safe.split('.').filter(|piece| !piece.is_empty()).join(".");
        safe[..safe.floor_char_boundary(MAX_BYTES)].trim_end_matches('.').to_owned()
    };
    let path = key.split('/').map(part).filter(|part| !part.is_empty()).join("/");
    if path.is_empty() { "recording".into() } else { path }
}

impl FileFormat for Subtitles {
    fn path(&self, _: &str, index: usize, _: usize) -> String {
        let suffix = match self.format {
            SubtitleFormat::Srt => "srt",
            SubtitleFormat::Vtt => "vtt",
            SubtitleFormat::TextGrid => "TextGrid",
            SubtitleFormat::Ctm => "ctm",
            SubtitleFormat::Rttm => "rttm",
        };
        format!("{}.{suffix}", self.stems[index])
    }

    fn begin(&self, file: File) -> Result<Box<dyn SplitWriter>> {
        Ok(Box::new(Recording { format: self.format, file, rows: Vec::new() }))
    }
}

/// The file of one recording, which is written once it has all its rows.
struct Recording {
    format: SubtitleFormat,
    file: File,
    rows: Vec<Row>,
}

impl SplitWriter for Recording {
    fn has_room(&self, sample: &Sample, _: u64) -> Result<bool> {
        Ok(Row::of(&sample.fields)?.recording == self.rows[0].recording)
    }

    fn write(&mut self, sample: Sample) -> Result<()> {
        self.rows.push(Row::of(&sample.fields)?);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<File> {
        let write = match self.format {
            SubtitleFormat::Srt => text::srt,
            SubtitleFormat::Vtt => text::vtt,
            SubtitleFormat::TextGrid => text::textgrid,
            SubtitleFormat::Ctm => text::ctm,
            SubtitleFormat::Rttm => text::rttm,
        };
        self.file.write_all(write(&self.rows).as_bytes())?;
        Ok(self.file)
    }
}
