use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::datatypes::{DataType, Float64Type};
use itertools::{Itertools, izip};

use super::values::segments;
use crate::error::{Error, Result};
use crate::query::udf::{Argument, Body, Function};
use crate::segments::{Segment, joined, share_covered};

pub const COVERAGE: Function = Function {
    name: "coverage",
    syntax: "coverage(segments, tstart, tend)",
    description: "The share of the time from `tstart` to `tend` that is in a list of `{tstart, tend}`, from 0 to 1.",
    example: "SELECT key, coverage(vad(audio), 0, duration(audio)) AS speech FROM read_audio('corpus')",
    arguments: &[Argument::List, Argument::Float, Argument::Float],
    constants: &[],
    options: &[],
    returns: || DataType::Float64,
    body: Body::Pure(|_, _| Ok(Box::new(kernel))),
};

fn kernel(columns: &[ArrayRef]) -> Result<ArrayRef> {
    let times = |at: usize| columns[at].as_primitive::<Float64Type>();
    let share = |row: (Option<ArrayRef>, _, _)| {
        let (Some(list), Some(start), Some(end)) = row else { return Ok(None) };
        let segments = joined(segments(COVERAGE.name, &list)?);
        Ok::<_, Error>(Some(share_covered(&segments, Segment { start, end })))
    };
    let rows = izip!(columns[0].as_list::<i32>().iter(), times(1), times(2));
    Ok(Arc::new(rows.map(share).try_collect::<_, Float64Array, _>()?))
}
