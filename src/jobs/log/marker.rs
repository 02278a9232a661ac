//! A commit marker, as it is stored. Later releases must read every marker that an earlier one wrote.

use std::collections::BTreeMap;

use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::change::Change;
use super::hash::Hash;
use super::paths::{TABLES, owner};
use super::status::Status;
use crate::error::{Error, Result};
use crate::nn::ModelId;

/// The newest version of the folder's format that this release reads.
pub const FORMAT: u32 = 3;

/// The advice that ends an error about a damaged log.
pub const REMEDY: &str = "restore it from a copy, or start afresh with --overwrite";

/// One atomic change to a job's folder.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Marker {
    /// Starts a job, in place of any that came before with all its parts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<Definition>,
    /// Parts that no longer count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub supersedes: Vec<String>,
    /// The superseded parts whose files are missing. They count again if the files come back in time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<Part>,
    /// Results of earlier commits: what still stands of superseded parts, or a lost part that is back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<Part>,
    /// New files for live parts, by the parts' ids.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub renewed: BTreeMap<String, PartFiles>,
    /// The correction, relabelling, removal or undoing that this commit makes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<Change>,
    /// Parts that were staged and may now never be committed, so that their files can be deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub abandons: Vec<String>,
    /// Shards all of whose recordings are covered, for as long as they keep these stamps.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub finished: BTreeMap<String, Hash>,
    /// The new stamps of recordings whose files were written to, and are the same. By shard and key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub touched: BTreeMap<String, BTreeMap<String, Hash>>,
    /// What the writer did for this commit. It only serves to show progress.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub done: Option<InputAmount>,
    /// The command that began the job has run to its end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub complete: bool,
    /// The rows are as the recipe's second query leaves them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub revised: bool,
}

/// An amount of a job's input.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct InputAmount {
    pub recordings: u64,
    pub seconds: f64,
    pub bytes: u64,
}

impl std::ops::AddAssign for InputAmount {
    fn add_assign(&mut self, more: Self) {
        self.recordings += more.recordings;
        self.seconds += more.seconds;
        self.bytes += more.bytes;
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

impl Marker {
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.part.iter().chain(&self.kept)
    }

    /// The marker as JSON, in the oldest format whose readers will not misread it.
    pub fn to_json(&self) -> Result<Vec<u8>> {
        let format = match self {
            Self { change: None, kept, .. } if self.renewed.is_empty() => {
                1 + u32::from(kept.is_some())
            }
            _ => 3,
        };
        serde_json::to_vec(&Versioned { format, content: self }).map_err(Error::internal)
    }

    pub fn from_json(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let newer = serde_json::from_slice::<Version>(json).map_err(damaged)?.format;
        if newer > FORMAT {
            return Err(Error::invalid(format!(
                "written in format {newer}, and this earrow reads up to {FORMAT}; upgrade it"
            )));
        }
        let marker: Self = serde_json::from_slice(json).map_err(damaged)?;
        let is_inside = |path: &str| {
            path.split_once('/').is_some_and(|(table, _)| TABLES.contains(&table))
                && path.split(['/', '\\']).all(|part| part != "..")
        };
        let files = marker.parts().map(|part| &part.files).chain(marker.renewed.values());
        let paths =
            files.flat_map(PartFiles::iter).map(|file| &file.path).filter(|path| !is_inside(path));
        let names = marker.change.iter().flat_map(|change| change.action.files());
        if let Some(path) =
            paths.chain(names.filter(|name| uuid::Uuid::try_parse(name).is_err())).next()
        {
            return Err(damaged(format_args!("it names {path}")));
        }
        Ok(marker)
    }
}

fn damaged(why: impl std::fmt::Display) -> Error {
    Error::data(format!("the commit marker is damaged ({why}); {REMEDY}"))
}

/// The layouts of a job that does not name its own, as none in format 1 does.
fn first_layouts() -> Vec<String> {
    let names = "job webdataset parquet kaldi commonvoice ljspeech audiofolder lhotse nemo folder";
    names.split(' ').map(String::from).collect()
}

/// Everything that decides a job's rows.
#[derive(Clone, Serialize, Deserialize)]
pub struct Definition {
    pub id: String,
    /// The version that started the job.
    pub earrow: String,
    /// The built-in recipe that `sql` came from, if any.
    pub recipe: Option<String>,
    pub sql: String,
    pub parameters: BTreeMap<String, serde_json::Value>,
    pub partition_by: Vec<String>,
    pub models: Vec<ModelId>,
    /// The layouts that were known when it began. A later one would give the same audio other keys.
    #[serde(default = "first_layouts")]
    pub layouts: Vec<String>,
    /// The columns of `recordings`.
    pub input_schema: StoredSchema,
    /// The columns of the rows, those of the partitions included.
    pub schema: StoredSchema,
    /// If it was begun with `--overwrite`: a hash of its input's shards, by which that command knows it again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overwrote: Option<Hash>,
    /// Whether the recipe has a second query, which revises the rows across recordings.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub revises: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    pub id: String,
    #[serde(flatten)]
    pub files: PartFiles,
    /// The recordings that it covers, by shard and key.
    pub recordings: BTreeMap<String, BTreeMap<String, Coverage>>,
}

impl Part {
    pub fn files(&self) -> impl Iterator<Item = &PartFile> {
        self.files.iter()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartFiles {
    pub data: Vec<PartFile>,
    pub status: PartFile,
    /// What the recipe gave for the rows that are corrected or relabelled, if any are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub originals: Option<PartFile>,
}

impl PartFiles {
    pub fn iter(&self) -> impl Iterator<Item = &PartFile> {
        self.data.iter().chain([&self.status]).chain(&self.originals)
    }

    /// The id that the files are named after. It is their part's, until that is given new ones.
    pub fn id(&self) -> &str {
        owner(&self.status.path).unwrap_or_default()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartFile {
    /// The file's path, relative to the job's folder.
    pub path: String,
    pub bytes: u64,
    pub rows: u64,
    /// The value of each partition column, as text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partition: Vec<Option<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crc32: Option<u32>,
    /// A local file's stamp when it was written. A file with another stamp is read, to see whether it
    /// is intact.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<Hash>,
}

/// What a recording was when it was processed, and how that went.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub status: Status,
    pub fingerprint: Hash,
    /// A hash of the metadata of all its files, where a listing has them, or else of its audio's file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<Hash>,
    /// A hash of its audio that stays the same when the file moves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sound: Option<Hash>,
    /// The checksum of its audio's file, if the recipe decodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crc32: Option<u32>,
    /// The stamp of its audio's file, if there is no `crc32` and it differs from `stamp`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<Hash>,
    /// A hash of the side inputs that the recipe reads for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sides: Option<Hash>,
}

/// A schema, stored as an Arrow IPC stream without rows, in Base64.
#[derive(Clone)]
pub struct StoredSchema(pub SchemaRef);

impl Serialize for StoredSchema {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let schema: &Schema = &self.0;
        let stream = StreamWriter::try_new(Vec::new(), schema).and_then(StreamWriter::into_inner);
        serializer
            .serialize_str(&BASE64_STANDARD.encode(stream.map_err(serde::ser::Error::custom)?))
    }
}

impl<'de> Deserialize<'de> for StoredSchema {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stream = BASE64_STANDARD
            .decode(String::deserialize(deserializer)?)
            .map_err(serde::de::Error::custom)?;
        Ok(Self(
            StreamReader::try_new(&stream[..], None).map_err(serde::de::Error::custom)?.schema(),
        ))
    }
}
