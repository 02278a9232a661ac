//! The new values of one correction or relabelling: their file, and what they do to rows.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray, UInt32Array, new_null_array,
};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{and, cast, filter_record_batch, is_not_null, is_null, take};
use itertools::Itertools;

use super::anchor::{ANCHOR, Anchor};
use super::change::{Action, Change};
use super::files::{read_whole, to_parquet};
use super::hash::unique_id;
use super::marks::{CORRECTED, KEEP, MODEL_TEXT};
use super::paths::changes;
use crate::error::{About, Error, Result};
use crate::sources::record::TEXT;
use crate::storage::Location;

/// The `reason` of a row that a correction drops.
const REJECTED: &str = "rejected";

pub struct Layer {
    /// The number of its change.
    pub number: usize,
    /// In a correction, NULL leaves a value as it is. A relabelling replaces all.
    pub is_correction: bool,
    pub anchors: Vec<Anchor>,
    /// The columns [`ANCHOR`], and then the new values.
    rows: RecordBatch,
}

impl Layer {
    /// Writes a file of changes into the job's `folder`, and gives its name. `values` has a row for each anchor.
    pub fn write(
        folder: &Location,
        anchors: &[Anchor],
        values: Vec<(String, ArrayRef)>,
    ) -> Result<String> {
        let columns = Anchor::to_columns(anchors).into_iter().chain(values);
        save(
            folder,
            &RecordBatch::try_from_iter_with_nullable(
                columns.map(|(name, column)| (name, column, true)),
            )?,
        )
    }

    /// Reads the `file` of the `change` that has this `number`.
    pub fn read(folder: &Location, number: usize, change: &Change, file: &str) -> Result<Self> {
        let location = changes(folder)?.join(file)?;
        let read = || {
            let rows = read_whole(&location, |_| true)?;
            let anchors = Anchor::from_columns(&rows).about(&location)?;
            let is_correction = matches!(change.action, Action::Correct { .. });
            Ok::<_, Error>(Self { number, is_correction, anchors, rows })
        };
        read().about(format_args!("change {number} cannot be read; restore its file from a copy"))
    }

    /// Writes a new file with only the rows that are `kept`, and gives its name.
    pub fn write_some(&self, folder: &Location, kept: Vec<bool>) -> Result<String> {
        save(folder, &filter_record_batch(&self.rows, &kept.into())?)
    }

    /// The names and the values of the columns that it changes.
    pub fn values(&self) -> impl Iterator<Item = (&str, &ArrayRef)> {
        let names = self.rows.schema_ref().fields().iter().map(|field| field.name().as_str());
        names.zip(self.rows.columns()).skip(ANCHOR.len())
    }

    /// `rows` with this layer's values. `picks` has the position of those of each row, or NULL if it has none.
    pub fn apply(&self, mut rows: RecordBatch, picks: &UInt32Array) -> Result<RecordBatch> {
        let is_picked = is_not_null(picks)?;
        let picked = self
            .values()
            .map(|(name, values)| take(values, picks, None).map(|values| (name, values)));
        let picked: Vec<_> = picked.try_collect()?;
        if self.is_correction {
            rows = set(rows, CORRECTED, &is_picked, &is_picked)?;
            rows =
                picked.iter().try_fold(rows, |rows, (name, values)| follow(rows, name, values))?;
        }
        picked.iter().try_fold(rows, |rows, (name, values)| match self.is_correction {
            true => set(rows, name, &is_not_null(values)?, values),
            false => set(rows, name, &is_picked, values),
        })
    }
}

/// `rows` with the other columns brought into line with a correction of the column `name` to these `values`.
fn follow(mut rows: RecordBatch, name: &str, values: &ArrayRef) -> Result<RecordBatch> {
    let (is_given, count) = (is_not_null(values)?, values.len());
    if let Some(text) = rows.column_by_name(TEXT).cloned().filter(|_| name == TEXT) {
        let is_first = and(&is_given, &is_null(&rows[MODEL_TEXT])?)?;
        rows = set(rows, MODEL_TEXT, &is_first, &text)?;
        rows = set(rows, "suspect", &is_given, &BooleanArray::from(vec![false; count]))?;
        // These spell out the old text.
        for timed in ["words", "segments"] {
            rows = set(
                rows,
                timed,
                &is_given,
                &new_null_array(&arrow::datatypes::DataType::Null, count),
            )?;
        }
    } else if let Some(keeps) = values.as_boolean_opt().filter(|_| name == KEEP) {
        let reasons: StringArray =
            keeps.iter().map(|keep| (keep == Some(false)).then_some(REJECTED)).collect();
        rows = set(rows, "reason", &is_given, &reasons)?;
    }
    Ok(rows)
}

/// `rows` with `values` in the column `name` where `mask` is true. A job that has overwritten the one that the
/// change was made for may have no such column, or one of another kind.
fn set(
    rows: RecordBatch,
    name: &str,
    mask: &BooleanArray,
    values: &dyn Array,
) -> Result<RecordBatch> {
    let Ok(at) = rows.schema_ref().index_of(name) else { return Ok(rows) };
    let Ok(values) = cast(values, rows.column(at).data_type()) else { return Ok(rows) };
    let mut columns = rows.columns().to_vec();
    columns[at] = zip(mask, &values, &columns[at])?;
    Ok(RecordBatch::try_new(Arc::clone(rows.schema_ref()), columns)?)
}

fn save(folder: &Location, rows: &RecordBatch) -> Result<String> {
    // Without `.parquet` at its end, a reader of `**/*.parquet` does not take it for rows.
    let (name, bytes) = (unique_id(), to_parquet(rows).map_err(Error::internal)?);
    changes(folder)?.join(&name)?.create(&bytes).map(|_| name)
}
