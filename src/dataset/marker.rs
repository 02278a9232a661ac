//! A commit marker, as it is stored. Later releases must read every marker that an earlier one wrote.

use std::collections::BTreeMap;

use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::recipe::Values;
use super::status::Status;
use crate::error::{Error, Result};
use crate::models::ModelId;

/// The version of the folder's format that this release writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

/// One atomic change to a job's folder.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Marker {
    /// Starts a job, in place of any that came before with all its parts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<Definition>,
    /// Parts that no longer count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub supersedes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<Part>,
    /// Parts that were staged and may now never be committed, so that their files can be deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub abandons: Vec<String>,
    /// Shards all of whose recordings are covered, for as long as they keep these stamps.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub finished: BTreeMap<String, Hash>,
    /// What the writer did for this commit. It only serves to show progress.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub done: Option<Amount>,
}

/// Of input.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Amount {
    pub recordings: u64,
    pub seconds: f64,
    pub bytes: u64,
}

impl std::ops::AddAssign for Amount {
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
    pub fn to_json(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(&Versioned { format: FORMAT, content: self }).map_err(Error::internal)
    }

    pub fn from_json(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let damaged = |error| Error::invalid(format!("the commit marker is damaged ({error})"));
        match serde_json::from_slice::<Version>(json).map_err(damaged)?.format {
            ..=FORMAT => serde_json::from_slice(json).map_err(damaged),
            newer => Err(Error::invalid(format!(
                "written in format {newer}, and this earrow reads up to {FORMAT}; upgrade it"
            ))),
        }
    }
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
    pub parameters: Values,
    pub partition_by: Vec<String>,
    pub models: Vec<ModelId>,
    /// The columns of `recordings`.
    pub input_schema: StoredSchema,
    /// The columns of the rows, those of the partitions included.
    pub schema: StoredSchema,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    pub id: String,
    pub data: Vec<PartFile>,
    pub status: PartFile,
    /// By shard and key.
    pub recordings: BTreeMap<String, BTreeMap<String, Coverage>>,
}

impl Part {
    pub fn files(&self) -> impl Iterator<Item = &PartFile> {
        self.data.iter().chain([&self.status])
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PartFile {
    /// Below the job's folder.
    pub path: String,
    pub bytes: u64,
    pub rows: u64,
    /// The value of each partition column, as text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partition: Vec<Option<String>>,
}

/// What a recording was when it was processed, and how that went.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub status: Status,
    pub fingerprint: Hash,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<Hash>,
}

/// Stored in hexadecimal, because JSON's numbers do not hold 64 bits everywhere.
#[derive(Clone, Copy, PartialEq)]
pub struct Hash(pub u64);

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:016x}", self.0))
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        u64::from_str_radix(&String::deserialize(deserializer)?, 16)
            .map(Self)
            .map_err(serde::de::Error::custom)
    }
}

/// Stored as an Arrow IPC stream without rows, in Base64.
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

/// A name that no other writer will choose, and that sorts by time.
pub fn unique_id() -> String {
    uuid::Uuid::now_v7().simple().to_string()
}
