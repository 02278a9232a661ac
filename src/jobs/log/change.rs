//! A change that a user has made to a job's rows, as a marker stores it.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::hash::{Hash, unique_id};
use crate::secrets::redact;

#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub id: String,
    /// When it was made, in seconds since 1970.
    pub time: i64,
    /// What was asked for, in the user's words.
    pub description: String,
    /// The rows that it changed or removed.
    pub rows: u64,
    #[serde(flatten)]
    pub action: Action,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Action {
    /// New values for these `columns`, in a `file` of `_earrow/changes`.
    Correct { file: String, columns: Vec<String> },
    /// Another model's results, in a `file` of `_earrow/changes`. `how` is that model and its options.
    Relabel { file: String, how: String },
    /// The `recordings` that are taken out, by shard and key. `scrubbed` gives the ids of earlier changes
    /// that had rows of theirs, each with a new file that has not.
    Remove { recordings: Tombstones, scrubbed: BTreeMap<String, String> },
    /// Takes back the change with this number. The first is 1.
    Undo { number: usize },
}

pub type Tombstones = BTreeMap<String, BTreeMap<String, Tombstone>>;

/// What is remembered of a removed recording, so that a rerun passes over it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tombstone {
    /// It was removed because its file was gone, so it is done again if that comes back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub missing: bool,
    /// Its `sound` and `crc32`, by which it is known after a move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sound: Option<Hash>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crc32: Option<u32>,
    /// A recording with the same audio stays, so after a move only its key tells it from that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_copies: bool,
}

impl Change {
    pub fn new(action: Action, description: &str, rows: u64) -> Self {
        let time =
            SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64;
        Self { id: unique_id(), time, description: redact(description).into(), rows, action }
    }
}

impl Action {
    /// The names of the files that it adds to `_earrow/changes`.
    pub fn files(&self) -> Vec<&String> {
        match self {
            Self::Correct { file, .. } | Self::Relabel { file, .. } => vec![file],
            Self::Remove { scrubbed, .. } => scrubbed.values().collect(),
            Self::Undo { .. } => Vec::new(),
        }
    }
}
