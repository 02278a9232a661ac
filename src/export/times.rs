//! The times of words and segments, which in an export count from the start of their clip.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, ListArray, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};

use crate::error::Result;
use crate::sources::reference::{AudioRef, Stretch};

const TIMED: [&str; 2] = ["words", "segments"];
const TIMES: [&str; 2] = ["tstart", "tend"];
/// How far a time may lie outside its clip: a sum's rounding before it, and a model's guess after it.
const SLACK: [f64; 2] = [1e-3, 1.0];

/// The `column` called `name`, for rows that have these `sounds` and `say` that they start and end so.
pub fn from_clip_start(
    name: &str,
    column: ArrayRef,
    sounds: &[Option<AudioRef>],
    say: [&Float64Array; 2],
) -> Result<ArrayRef> {
    let Some(lists) = column.as_list_opt::<i32>().filter(|_| TIMED.contains(&name)) else {
        return Ok(column);
    };
    let is_timed = |items: &&StructArray| {
        TIMES.iter().all(|time| {
            items.column_by_name(time).is_some_and(|times| times.data_type().is_floating())
        })
    };
    let Some(items) = lists.values().as_struct_opt().filter(is_timed) else { return Ok(column) };
    let (fields, mut columns, nulls) = items.clone().into_parts();
    let [starts_at, ends_at] = TIMES.map(|time| fields.find(time).map_or(0, |(at, _)| at));
    let seconds = |times: &ArrayRef| {
        cast(times, &DataType::Float64).map(|times| times.as_primitive::<Float64Type>().clone())
    };

    let (starts, mut origins) = (seconds(&columns[starts_at])?, vec![0.0; items.len()]);
    for (row, sound) in
        sounds.iter().enumerate().filter_map(|(row, sound)| Some((row, sound.as_ref()?)))
    {
        let own = lists.offsets()[row] as usize..lists.offsets()[row + 1] as usize;
        let said = say.map(|times| times.is_valid(row).then(|| times.value(row)));
        match origin(&starts.slice(own.start, own.len()), sound.stretch, said) {
            Some(origin) => origins[own].fill(origin),
            None => tracing::warn!(
                "some times in {name} lie outside their clips, and are exported as they are"
            ),
        }
    }
    for at in [starts_at, ends_at] {
        // Rounded to nanoseconds, a difference of times prints as the decimal that it is.
        let shift = |(time, origin): (Option<f64>, &f64)| {
            Some((((time? - origin) * 1e9).round() / 1e9).max(0.0))
        };
        let shifted: Float64Array =
            seconds(&columns[at])?.iter().zip(&origins).map(shift).collect();
        columns[at] = cast(&shifted, fields[at].data_type())?;
    }
    let (item, offsets, _, absent) = lists.clone().into_parts();
    Ok(Arc::new(ListArray::try_new(
        item,
        offsets,
        Arc::new(StructArray::try_new(fields, columns, nulls)?),
        absent,
    )?))
}

/// What time the `clip` starts at, on the clock of these `starts`. A recipe counts as the row's own
/// `tstart` does, `transcribe()` by default from the start of the file, and an earlier export from 0.
fn origin(starts: &Float64Array, clip: Stretch, [start, end]: [Option<f64>; 2]) -> Option<f64> {
    let length = clip.end.map_or(f64::INFINITY, |end| end - clip.start);
    let is_whole_file = clip.start == 0.0 && clip.end.is_none();
    let is_of_clip = |start: &f64| {
        end.is_none_or(|end| clip.end.is_none() || (end - start - length).abs() < SLACK[0])
    };
    let fits = |origin: &f64| {
        starts
            .iter()
            .flatten()
            .all(|time| (-SLACK[0]..length + SLACK[1]).contains(&(time - origin)))
    };
    start
        .filter(|start| !is_whole_file && is_of_clip(start))
        .into_iter()
        .chain([clip.start, 0.0])
        .find(fits)
}
