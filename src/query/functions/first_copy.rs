use arrow::array::{ArrayRef, AsArray, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, UInt64Type};

use super::values::{item_count, slices};
use crate::copies::first_copies;
use crate::error::Result;
use crate::query::manual::Page;
use crate::query::udf::WindowFunction;

pub const FIRST_COPY: WindowFunction = WindowFunction {
    page: Page {
        syntax: "first_copy(sketch, value) OVER (ORDER BY …)",
        description: "A window function: the `value` of the first earlier row whose `audio_sketch` is of \
            [the same recording](curation.md#duplicates), or NULL if there is none.",
        options: &[],
        example: "SELECT key, coalesce(first_copy(audio_sketch(audio), key) OVER (ORDER BY key), key) AS original\nFROM read_audio('corpus')",
    },
    coerce: |types| match types {
        [DataType::List(item), _] if item.data_type() == &DataType::UInt64 => Some(types.into()),
        _ => None,
    },
    returns: |types| types.get(1).cloned().unwrap_or(DataType::Null),
    // DataFusion has two copies of each landmark, and the index has one.
    bytes: |columns| 3 * size_of::<u64>() * item_count(&columns[0]),
    body: values_of_originals,
};

fn values_of_originals(columns: &[ArrayRef]) -> Result<ArrayRef> {
    let originals = first_copies(&slices::<UInt64Type>(columns[0].as_list())?);
    let rows: UInt64Array = originals.into_iter().map(|row| Some(row? as u64)).collect();
    Ok(take(&columns[1], &rows, None)?)
}
