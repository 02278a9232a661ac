//! The columns that corrections add to a job's rows.
//!
//! All data files must have the same columns, or other programs could not read them as one table. So these are
//! stored in `originals/`, for the changed rows alone, and are looked up as the rows are read.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray, UInt32Array, new_null_array,
};
use arrow::compute::{concat, filter_record_batch, take};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use itertools::{Itertools, chain, izip};

use super::anchor::{NAME, names};
use super::files::read_whole;
use super::history::History;
use crate::error::Result;
use crate::sources::record::SPEAKER;
use crate::storage::Location;

pub const CORRECTED: &str = "corrected";
/// The text that a correction has replaced.
pub const MODEL_TEXT: &str = "model_text";
pub const KEEP: &str = "keep";

const ALL: [(&str, DataType); 4] = [
    (SPEAKER, DataType::Utf8),
    (KEEP, DataType::Boolean),
    (CORRECTED, DataType::Boolean),
    (MODEL_TEXT, DataType::Utf8),
];

/// Those that `rows` do not have of their own.
fn lacking(rows: &Schema) -> impl Iterator<Item = FieldRef> {
    let lacking = ALL.into_iter().filter(|(name, _)| rows.index_of(name).is_err());
    lacking.map(|(name, data_type)| Arc::new(Field::new(name, data_type, true)))
}

/// The columns of `rows`, and then all that a correction can add.
pub fn widened(rows: &Schema) -> SchemaRef {
    Arc::new(Schema::new(chain!(rows.fields().iter().cloned(), lacking(rows)).collect_vec()))
}

/// Those that readers see after the job's own `rows`, given its `history`.
pub fn shown(rows: &Schema, history: &History) -> Vec<FieldRef> {
    let is_named = |name: &str| history.corrected_columns().any(|column| column == name);
    let is_shown = |field: &FieldRef| match field.name().as_str() {
        CORRECTED | MODEL_TEXT => {
            history.corrected_columns().next().is_some() && rows.index_of(NAME[2]).is_ok()
        }
        other => is_named(other) && rows.index_of(NAME[2]).is_ok(),
    };
    lacking(rows).filter(is_shown).collect()
}

/// The value of one of these columns in so many `rows` that nobody has corrected.
pub fn unmarked(field: &Field, rows: usize) -> ArrayRef {
    match field.data_type() {
        DataType::Boolean => Arc::new(BooleanArray::from(vec![field.name() == KEEP; rows])),
        other => new_null_array(other, rows),
    }
}

/// The values of some of these columns, for all rows of a job.
#[derive(Debug)]
pub struct Marks {
    /// For each key, the shard and the recording of the rows that have it, and the position of their values.
    rows: HashMap<String, Vec<(String, String, u32)>>,
    /// The values of each column. The first is that of a row which is not listed.
    values: Vec<ArrayRef>,
}

impl Marks {
    /// Reads the columns `fields` from the files of `originals/`.
    pub fn read(fields: &[FieldRef], originals: &[Location]) -> Result<Self> {
        let wanted = chain!(NAME, fields.iter().map(|field| field.name().as_str())).collect_vec();
        let mut values = fields.iter().map(|field| vec![unmarked(field, 1)]).collect_vec();
        let (mut rows, mut next) = (HashMap::<_, Vec<_>>::new(), 1..);
        for file in originals.iter().filter(|_| !fields.is_empty()) {
            let mut batch = read_whole(file, |name| wanted.contains(&name))?;
            // A row that is only relabelled has nothing to add.
            if let Some(corrected) = batch.column_by_name(CORRECTED) {
                batch = filter_record_batch(&batch, corrected.as_boolean())?;
            }
            let [shards, recordings, keys] = names(&batch)?;
            for (shard, recording, key, at) in izip!(&shards, &recordings, &keys, &mut next) {
                let [shard, recording, key] =
                    [shard, recording, key].map(Option::unwrap_or_default);
                rows.entry(key.into()).or_default().push((shard.into(), recording.into(), at));
            }
            for (values, field) in values.iter_mut().zip(fields) {
                values.push(Arc::clone(&batch[field.name()]));
            }
        }
        let joined =
            |pieces: &Vec<ArrayRef>| concat(&pieces.iter().map(AsRef::as_ref).collect_vec());
        Ok(Self { rows, values: values.iter().map(joined).try_collect()? })
    }

    /// The `column` at this position among those that were read, for the rows with these [`names`].
    pub fn look_up(
        &self,
        column: usize,
        [shards, recordings, keys]: &[StringArray; 3],
    ) -> Result<ArrayRef> {
        let position = |(row, key): (usize, Option<&str>)| {
            let is_own = |(shard, recording, _): &&(String, String, u32)| {
                shard == shards.value(row) && recording == recordings.value(row)
            };
            Some(self.rows.get(key?)?.iter().find(is_own)?.2)
        };
        let positions = keys.iter().enumerate().map(|row| position(row).unwrap_or(0));
        Ok(take(&self.values[column], &UInt32Array::from_iter_values(positions), None)?)
    }

    /// `rows`, followed by all the columns that were read. That gives this `schema`.
    pub fn extend(&self, rows: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
        let mut columns = rows.columns().to_vec();
        for column in 0..self.values.len() {
            columns.push(self.look_up(column, &names(&rows)?)?);
        }
        Ok(RecordBatch::try_new(Arc::clone(schema), columns)?)
    }
}
