//! LJ Speech's layout: `metadata.csv` has lines of `id|text|normalized text`, and the audio is `wavs/id.wav`.

use std::fs::File;

use itertools::Itertools;

use super::format::{FileFormat, SplitWriter};
use super::lines::{Lines, words};
use super::rows::SpilledRows;
use super::sample::{Sample, cell, transcript};
use crate::error::{Error, Result};
use crate::sources::record::{SPEAKER, TEXT};

pub struct LjSpeech {
    /// Whether the lines are Piper's for several voices: `id|speaker|text`.
    lists_speakers: bool,
    has_folders: bool,
}

impl LjSpeech {
    pub fn new(rows: &SpilledRows, lists_speakers: bool) -> Result<Self> {
        if ![TEXT, "txt"].iter().any(|name| rows.schema.index_of(name).is_ok()) {
            return Err(Error::invalid(
                "--format ljspeech needs a column text, and the rows have none",
            ));
        }
        if !lists_speakers && rows.schema.index_of(SPEAKER).is_ok() {
            let speakers = (0..rows.len()).map(|row| cell(&rows.get(row)?.fields, SPEAKER));
            if let count @ 2.. = speakers.process_results(|all| all.flatten().unique().count())? {
                tracing::warn!(
                    "the rows have {count} speakers, and LJ Speech's list names none; choose one with --where, or pass --columns speaker,text"
                );
            }
        }
        Ok(Self { lists_speakers, has_folders: rows.splits.len() > 1 })
    }
}

impl FileFormat for LjSpeech {
    fn path(&self, split: &str, _: usize, _: usize) -> String {
        if self.has_folders { format!("{split}/metadata.csv") } else { "metadata.csv".into() }
    }

    fn begin(&self, file: File) -> Result<Box<dyn SplitWriter>> {
        let lists_speakers = self.lists_speakers;
        Ok(Lines::plain(file, move |Sample { name, fields, .. }| {
            let text = transcript(fields)?.unwrap_or_default();
            let cells = match lists_speakers {
                true => [cell(fields, SPEAKER)?.unwrap_or_default(), text],
                false => [text.clone(), cell(fields, "normalized_text")?.unwrap_or(text)],
            };
            Ok(format!("{name}|{}", cells.iter().map(|text| as_cell(text)).join("|")))
        }))
    }
}

/// `text` on one line and without bars, since the list has no way to quote them.
///
/// Piper reads the list as CSV, where a cell that opens with a straight quote runs on to the next one, over any number of
/// lines. Coqui and torchaudio take quotes as text. So in such a cell the quotes become typographic.
fn as_cell(text: &str) -> String {
    let line = text.split('|').flat_map(words).join(" ");
    match line.strip_prefix('"') {
        Some(rest) => format!("“{}", rest.replace(" \"", " “").replace('"', "”")),
        None => line,
    }
}
