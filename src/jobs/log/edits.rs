//! New values for some columns of some of a job's rows.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options, interleave};
use arrow::datatypes::{DataType, Schema};
use itertools::{Itertools, izip};

use super::anchor::{self, NAME};
use crate::error::{About, Error, Result};

/// Changes to rows that are named by their `shard`, `src_key` and `key`.
pub struct Edits {
    /// The position in the rows of each column that changes, and its new values.
    values: Vec<(usize, ArrayRef)>,
    /// For the name of each row that changes, the position of its values.
    rows: HashMap<[String; 3], usize>,
}

impl Edits {
    /// The edits that `changes` makes to rows of that `schema`. Its columns replace those of the same name.
    pub fn new(changes: &RecordBatch, schema: &Schema) -> Result<Self> {
        names(&RecordBatch::new_empty(Arc::new(schema.clone())))?;
        let columns = changes.schema_ref().fields().iter().zip(changes.columns());
        let values = columns.filter(|(field, _)| !NAME.contains(&field.name().as_str())).map(
            |(field, values)| {
                let (at, stored) = schema.column_with_name(field.name()).ok_or_else(|| {
                    Error::invalid(format!("the rows have no column {} to change", field.name()))
                })?;
                Ok::<_, Error>((at, exactly(values, stored.data_type()).about(field.name())?))
            },
        );
        let rows = names(changes)?.into_iter().zip(0..).collect();
        Ok(Self { values: values.try_collect()?, rows })
    }

    /// The shard and the key of the recording of each row that changes.
    pub fn recordings(&self) -> impl Iterator<Item = (&str, &str)> {
        self.rows.keys().map(|[shard, recording, _]| (shard.as_str(), recording.as_str()))
    }

    /// `batch`, with the new values in the rows that change.
    pub fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let source = |(row, name)| self.rows.get(&name).map_or((0, row), |&new| (1, new));
        let sources = names(batch)?.into_iter().enumerate().map(source).collect_vec();
        let mut columns = batch.columns().to_vec();
        for (at, values) in &self.values {
            columns[*at] = interleave(&[&columns[*at], values], &sources)?;
        }
        Ok(RecordBatch::try_new(batch.schema(), columns)?)
    }
}

/// `values` in another type. One that does not fit is an error, where a plain cast gives NULL.
fn exactly(values: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(values, data_type, &CastOptions { safe: false, ..Default::default() })?)
}

/// The name of each row of `batch`.
fn names(batch: &RecordBatch) -> Result<Vec<[String; 3]>> {
    let [shards, recordings, keys] = anchor::names(batch)?;
    let names = izip!(&shards, &recordings, &keys);
    Ok(names.map(|name| <[_; 3]>::from(name).map(|part| part.unwrap_or_default().into())).collect())
}
