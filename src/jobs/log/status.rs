//! The account of a job's recordings: one row each.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::sources::columns::{KEY, SHARD};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Empty,
    Failed,
}

impl Status {
    fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Empty => "empty",
            Self::Failed => "failed",
        }
    }
}

/// What became of one recording.
pub struct Outcome {
    pub shard: Arc<str>,
    pub key: String,
    /// Its place in its shard, from 0.
    pub position: u64,
    pub status: Status,
    /// Why it failed or is empty.
    pub error: Option<String>,
    pub seconds: Option<f64>,
    /// The number of its rows, or `None` if the recipe's rows do not say which recording they are from.
    pub rows: Option<u64>,
}

pub static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    use DataType::{Float64, Int64, Utf8};
    let columns = [
        (SHARD, Utf8),
        (KEY, Utf8),
        ("position", Int64),
        ("status", Utf8),
        ("error", Utf8),
        ("seconds", Float64),
        ("rows", Int64),
    ];
    Arc::new(Schema::new(
        columns.map(|(name, data_type)| Field::new(name, data_type, true)).to_vec(),
    ))
});

pub fn batch(outcomes: &[&Outcome]) -> Result<RecordBatch> {
    let all = || outcomes.iter();
    let columns: Vec<ArrayRef> = vec![
        Arc::new(StringArray::from_iter_values(all().map(|outcome| &*outcome.shard))),
        Arc::new(StringArray::from_iter_values(all().map(|outcome| &outcome.key))),
        Arc::new(Int64Array::from_iter_values(all().map(|outcome| outcome.position as i64))),
        Arc::new(StringArray::from_iter_values(all().map(|outcome| outcome.status.name()))),
        Arc::new(all().map(|outcome| outcome.error.as_deref()).collect::<StringArray>()),
        Arc::new(all().map(|outcome| outcome.seconds).collect::<Float64Array>()),
        Arc::new(all().map(|outcome| Some(outcome.rows? as i64)).collect::<Int64Array>()),
    ];
    Ok(RecordBatch::try_new(Arc::clone(&SCHEMA), columns)?)
}
