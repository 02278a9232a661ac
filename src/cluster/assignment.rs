//! The pieces into which a corpus is divided, one for each task.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::sources::layouts::{Shard, Share};
use crate::storage::display_uri;

/// The most tasks in a plan. With more shards than this, a task has several.
const MOST_TASKS: usize = 4096;
/// Loose files go in groups of about this size, within the next limits. Each group reads all the names.
const GROUP_BYTES: u64 = 64 << 20;
const FEWEST_GROUPS: u64 = 8;
const MOST_GROUPS: u64 = 1024;
const GROUPS_OF_UNKNOWN_SIZE: u64 = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    shards: Vec<String>,
    pub share: Share,
}

impl Assignment {
    pub fn new<'a>(shards: impl IntoIterator<Item = &'a Arc<dyn Shard>>, share: Share) -> Self {
        Self { shards: shards.into_iter().map(|shard| shard.name().to_string()).collect(), share }
    }

    pub fn divide(shards: &[Arc<dyn Shard>]) -> Vec<Self> {
        let (loose, packed): (Vec<_>, Vec<_>) =
            shards.iter().partition(|shard| shard.has_loose_files());
        let runs = packed.chunks(packed.len().div_ceil(MOST_TASKS).max(1));
        let mut assignments =
            runs.map(|run| Self::new(run.iter().copied(), Share::ALL)).collect_vec();
        if !loose.is_empty() {
            assignments.extend(Self::by_hash(&loose.into_iter().cloned().collect_vec()));
        }
        assignments
    }

    /// Assignments that each have all of `shards`, and a share of them.
    pub fn by_hash(shards: &[Arc<dyn Shard>]) -> Vec<Self> {
        let bytes: Option<u64> = shards.iter().map(|shard| shard.bytes()).sum();
        let groups = bytes.map(|bytes| (bytes / GROUP_BYTES).clamp(FEWEST_GROUPS, MOST_GROUPS));
        let of = groups.unwrap_or(GROUPS_OF_UNKNOWN_SIZE);
        (0..of).map(|index| Self::new(shards, Share { index, of })).collect()
    }

    /// The assigned shards, out of `all` that this machine has found.
    pub fn shards<'a>(
        &self,
        all: impl IntoIterator<Item = &'a Arc<dyn Shard>>,
    ) -> Result<Vec<Arc<dyn Shard>>> {
        let all: HashMap<&str, _> = all.into_iter().map(|shard| (&**shard.name(), shard)).collect();
        let find = |name: &String| {
            let why = "an executor does not find it; all must see the same files at the same paths";
            all.get(&**name)
                .map(|&shard| Arc::clone(shard))
                .ok_or_else(|| Error::invalid(why).about(display_uri(name)))
        };
        self.shards.iter().map(find).collect()
    }

    /// A plan with a partition for each of `assignments`.
    pub fn plan(assignments: &[Self]) -> Result<Arc<dyn ExecutionPlan>> {
        let partitions: Vec<_> = assignments
            .iter()
            .map(|assignment| to_row(assignment).map(|row| vec![row]))
            .try_collect()?;
        Ok(MemorySourceConfig::try_new_exec(&partitions, to_row(&())?.schema(), None)?)
    }
}

/// `value` as one row of JSON.
pub fn to_row(value: &impl Serialize) -> Result<RecordBatch> {
    let json = serde_json::to_string(value).map_err(Error::internal)?;
    Ok(RecordBatch::try_from_iter([("json", Arc::new(StringArray::from(vec![json])) as _)])?)
}

pub fn from_rows<T: for<'a> Deserialize<'a>>(rows: &[RecordBatch]) -> Result<Vec<T>> {
    let texts = rows.iter().flat_map(|batch| batch.column(0).as_string::<i32>()).flatten();
    texts.map(|json| serde_json::from_str(json).map_err(Error::internal)).collect()
}
