//! A row of an export, with its audio cut.

use arrow::array::RecordBatch;
use arrow::util::display::array_value_to_string;

use crate::error::{Error, Result};
use crate::sources::record::TEXT;
use crate::sources::resolve::EncodedAudio;
use crate::storage::Location;

/// One row, ready to be written.
pub struct Sample {
    /// The sample's name: unique in the export, and safe where the format writes it, such as in a file's name.
    pub name: String,
    /// The columns other than the audio, as a batch of one row.
    pub fields: RecordBatch,
    pub sound: Option<SampleAudio>,
}

/// A row's audio, as an export has it.
pub enum SampleAudio {
    Embedded(EncodedAudio),
    InFile(FileSpan),
}

/// Some frames of an audio file.
pub struct FileSpan {
    pub file: Location,
    /// Its path from its manifest's folder, if the export has written it.
    pub written_as: Option<String>,
    pub rate: u32,
    pub channels: usize,
    pub file_frames: u64,
    pub frames: std::ops::Range<u64>,
    pub channel: Option<u32>,
}

impl Sample {
    /// Where the audio is, in a format that has audio files.
    pub fn span(&self) -> Result<&FileSpan> {
        match &self.sound {
            Some(SampleAudio::InFile(span)) => Ok(span),
            _ => Err(Error::internal("a manifest's row has no file")),
        }
    }
}

impl SampleAudio {
    pub fn seconds(&self) -> f64 {
        match self {
            Self::Embedded(clip) => clip.frames as f64 / f64::from(clip.rate),
            Self::InFile(span) => {
                (span.frames.end - span.frames.start) as f64 / f64::from(span.rate)
            }
        }
    }
}

/// The value of the column `name` in the one row of `fields`, as text, unless that is NULL or there is no such column.
pub fn cell(fields: &RecordBatch, name: &str) -> Result<Option<String>> {
    let column = fields.column_by_name(name).filter(|column| column.logical_null_count() == 0);
    Ok(column.map(|column| array_value_to_string(column, 0)).transpose()?)
}

/// The transcript in the one row of `fields`.
pub fn transcript(fields: &RecordBatch) -> Result<Option<String>> {
    Ok(cell(fields, TEXT)?.or(cell(fields, "txt")?))
}

/// The one row of `fields` as a JSON object, without its NULLs.
pub fn to_json(fields: &RecordBatch) -> Result<serde_json::Map<String, serde_json::Value>> {
    let mut writer = arrow::json::LineDelimitedWriter::new(Vec::new());
    writer.write(fields)?;
    serde_json::from_slice(&writer.into_inner()).map_err(Error::internal)
}
