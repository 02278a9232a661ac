//! The corpus's own fields, which a recipe can have carried into each row of their recording.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::compute::{cast, nullif, take};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;

use super::roots;
use crate::error::Result;
use crate::jobs::log::marks::{CORRECTED, MODEL_TEXT};
use crate::jobs::log::storable;
use crate::secrets::redact;
use crate::sources::columns::Projection;
use crate::sources::record::{KEY, Record, SHARD};
use crate::sources::texts::map_texts;

/// A longer text is NULL. It is a book's or a whole talk's, and would be stored again with each of thousands of chunks.
const MAX_TEXT_BYTES: usize = 64 << 10;
/// Names that in an exported row would be taken to be about its own clip.
const OF_THE_CLIP: [&str; 8] =
    ["duration", "offset", "start", "end", "stop", "length", "sampling_rate", "sample_rate"];

pub struct CarriedFields {
    /// The columns of the input that are carried.
    pub source: Projection,
    /// What they are in the rows.
    pub fields: Vec<Field>,
}

impl CarriedFields {
    /// The plain columns of `input` that are not `left_out`, for `rows` that have taken their own names and those that are `reserved`.
    ///
    /// A name that is taken gets `src_` in front. From an earlier job's rows, only what has a free name is carried,
    /// which is what that job carried.
    pub fn new(
        input: &SchemaRef,
        rows: &Schema,
        reserved: &[String],
        left_out: &[String],
    ) -> Result<Self> {
        let is_job = roots::is_job_output(input);
        let is_own = |name: &str| {
            rows.index_of(name).is_ok() || reserved.iter().any(|reserved| reserved == name)
        };
        let carry = |(at, field): (usize, &Arc<Field>)| {
            let is_plain = !field.data_type().is_nested() && !field.data_type().is_binary();
            let mut name = field.name().clone();
            if !is_plain
                || left_out.contains(&name)
                || [SHARD, KEY].contains(&&*name)
                || (is_job && (is_own(&name) || roots::is_source(&name)))
                // They speak of the earlier job's text.
                || (is_job && [CORRECTED, MODEL_TEXT].contains(&&*name))
            {
                return None;
            }
            if is_own(&name) || OF_THE_CLIP.contains(&&*name) {
                name.insert_str(0, "src_");
            }
            while is_own(&name)
                || (name != *field.name() && input.index_of(&name).is_ok())
                || (!is_job && roots::is_source(&name))
            {
                name.insert_str(0, "src_");
            }
            Some((at, storable(field).with_name(name)))
        };
        let carried = input
            .fields()
            .iter()
            .enumerate()
            .filter_map(carry)
            .unique_by(|(_, field)| field.name().clone());
        let (columns, fields) = carried.unzip();
        Ok(Self { source: Projection::new(input, Some(&columns))?, fields })
    }

    /// The carried columns for rows that are of these `records`.
    pub fn columns(&self, records: &[Option<&Record>]) -> Result<Vec<ArrayRef>> {
        let runs = records.chunk_by(|a, b| a.map(std::ptr::from_ref) == b.map(std::ptr::from_ref));
        let (mut distinct, mut positions) = (Vec::new(), Vec::new());
        for run in runs {
            positions.extend(repeat_n(run[0].map(|_| distinct.len() as u32), run.len()));
            distinct.extend(run[0].cloned());
        }
        let (batch, positions) = (self.source.batch(&distinct)?, UInt32Array::from(positions));
        let column = |(column, field): (&ArrayRef, &Field)| {
            let mut column = cast(column, field.data_type())?;
            if *field.data_type() == DataType::Utf8 {
                let texts = column.as_string::<i32>().iter();
                let is_long =
                    texts.map(|text| text.map(|text| text.len() > MAX_TEXT_BYTES)).collect();
                column =
                    map_texts(field.name(), &nullif(&column, &is_long)?, |_, text| redact(text))?;
            }
            Ok(take(&column, &positions, None)?)
        };
        batch.columns().iter().zip(&self.fields).map(column).collect()
    }
}
