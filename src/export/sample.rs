//! A row of an export, with its audio cut.

use arrow::array::RecordBatch;

use crate::error::{Error, Result};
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
    /// Its path below the export's folder, if it was written there.
    pub written_as: Option<String>,
    pub rate: u32,
    pub channels: usize,
    pub file_frames: u64,
    pub frames: std::ops::Range<u64>,
    pub channel: Option<u32>,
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

/// The one row of `fields` as a JSON object, without its NULLs.
pub fn to_json(fields: &RecordBatch) -> Result<serde_json::Map<String, serde_json::Value>> {
    let mut writer = arrow::json::LineDelimitedWriter::new(Vec::new());
    writer.write(fields)?;
    serde_json::from_slice(&writer.into_inner()).map_err(Error::internal)
}
