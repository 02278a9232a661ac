//! `.earrow-export.json`, which lists the files of an export.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::storage::{Location, unless_missing};

/// A finished file of a split.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StagedFile {
    pub split: String,
    pub index: usize,
    pub rows: u64,
    pub seconds: f64,
    pub bytes: u64,
    /// Where it belongs, once the number of files is known.
    pub path: String,
    /// Its name in the staging area.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub staged_as: String,
}

impl StagedFile {
    pub fn new(split: &str, index: usize) -> Self {
        Self { split: split.into(), index, ..Self::default() }
    }
}

#[derive(Serialize, Deserialize)]
pub struct ExportRecord {
    pub digest: String,
    pub files: Vec<StagedFile>,
    pub descriptions: Vec<String>,
    /// The number of clips in the folder that is named by the digest.
    pub clips: usize,
    /// The paths and sizes of the clips whose place the format dictates.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub placed_clips: BTreeMap<String, u64>,
}

impl ExportRecord {
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        // The descriptions go first when an export is taken away, as they came last.
        self.descriptions.iter().chain(self.sizes().map(|(path, _)| path))
    }

    /// The paths and sizes of all that it lists but the descriptions, which people may add to.
    pub fn sizes(&self) -> impl Iterator<Item = (&String, &u64)> {
        self.files.iter().map(|file| (&file.path, &file.bytes)).chain(&self.placed_clips)
    }

    /// Whether all that it lists is among the files that have these `sizes`.
    pub fn is_among(&self, sizes: &HashMap<String, u64>) -> bool {
        self.sizes().all(|(path, bytes)| sizes.get(path) == Some(bytes))
            && self.descriptions.iter().all(|name| sizes.contains_key(name))
    }
}

/// A digest as records and the names of folders have it.
pub fn name(digest: u64) -> String {
    format!("{digest:016x}")
}

/// The JSON at `location`, if there is such a file.
pub fn read<T: serde::de::DeserializeOwned>(location: &Location) -> Result<Option<T>> {
    let parse = |json: Vec<u8>| {
        serde_json::from_slice(&json)
            .map_err(|error| Error::invalid(format!("{location} is damaged ({error})")))
    };
    unless_missing(location.read())?.map(parse).transpose()
}

/// Writes `value` as JSON, unless there is a file at `location`.
pub fn create(location: &Location, value: &impl Serialize) -> Result<bool> {
    location.create(&serde_json::to_vec(value).map_err(Error::internal)?)
}
