//! The times of words and segments, which in an export count from the start of their clip.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, ListArray, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use itertools::Itertools;

use crate::error::Result;
use crate::sources::reference::{AudioRef, Stretch};

const TIMED: [&str; 2] = ["words", "segments"];
const TIMES: [&str; 2] = ["tstart", "tend"];
const MILLISECOND: f64 = 1e-3;

/// What is known of the origin that some times count from.
#[derive(Clone, Copy)]
enum TimeBase {
    /// The times are of this clip, whose row has this `tstart` and `tend`.
    Of(Stretch, [Option<f64>; 2]),
    /// The clip starts at this time.
    From(f64),
}

/// The `column` called `name`, with its times counted from each clip's start. `row_times` are the rows'
/// `tstart` and `tend`. The clips begin with so many seconds of `pad`.
pub fn from_clip_start(
    name: &str,
    column: &ArrayRef,
    clips: &[Option<AudioRef>],
    row_times: [&Float64Array; 2],
    pad: f64,
) -> Result<ArrayRef> {
    let base = |(row, sound): (usize, &Option<AudioRef>)| {
        let stated = row_times.map(|times| times.is_valid(row).then(|| times.value(row)));
        sound.as_ref().map_or(TimeBase::From(0.0), |sound| TimeBase::Of(sound.stretch, stated))
    };
    shift_within(name, column, &clips.iter().enumerate().map(base).collect_vec(), pad)
}

/// Shifts the times of words and segments in `array`, at any depth. `bases` has one for each of its values.
fn shift_within(name: &str, array: &ArrayRef, bases: &[TimeBase], pad: f64) -> Result<ArrayRef> {
    if let Some(parts) = array.as_struct_opt().filter(|parts| parts.num_columns() > 0) {
        let (fields, columns, nulls) = parts.clone().into_parts();
        let columns = fields
            .iter()
            .zip(&columns)
            .map(|(field, column)| shift_within(field.name(), column, bases, pad))
            .try_collect()?;
        return Ok(Arc::new(StructArray::try_new(fields, columns, nulls)?));
    }
    let is_timed = |items: &&StructArray| {
        TIMES.iter().all(|time| {
            items.column_by_name(time).is_some_and(|times| times.data_type().is_floating())
        })
    };
    let lists = array.as_list_opt::<i32>().filter(|_| TIMED.contains(&name));
    let Some((lists, items)) =
        lists.and_then(|lists| Some((lists, lists.values().as_struct_opt().filter(is_timed)?)))
    else {
        return Ok(Arc::clone(array));
    };
    let (fields, mut columns, nulls) = items.clone().into_parts();
    let [starts_at, ends_at] = TIMES.map(|time| fields.find(time).map_or(0, |(at, _)| at));
    let seconds = |times: &ArrayRef| {
        cast(times, &DataType::Float64).map(|times| times.as_primitive::<Float64Type>().clone())
    };

    let (starts, mut origins) = (seconds(&columns[starts_at])?, vec![0.0; items.len()]);
    for (base, (&first, &end)) in bases.iter().zip(lists.offsets().iter().tuple_windows()) {
        let own = first as usize..end as usize;
        let origin = base.origin(&starts.slice(own.start, own.len()));
        origins[own].fill(origin);
    }
    for at in [starts_at, ends_at] {
        // Rounded to nanoseconds, a difference of times prints as the decimal that it is.
        let shift = |(time, origin): (Option<f64>, &f64)| {
            Some((((time? - origin) * 1e9).round() / 1e9).max(0.0) + pad)
        };
        let shifted: Float64Array =
            seconds(&columns[at])?.iter().zip(&origins).map(shift).collect();
        columns[at] = cast(&shifted, fields[at].data_type())?;
    }
    // A segment's words have the segment's time base.
    let items: ArrayRef = Arc::new(StructArray::try_new(fields, columns, nulls)?);
    let items =
        shift_within(name, &items, &origins.into_iter().map(TimeBase::From).collect_vec(), pad)?;
    let (item, offsets, _, absent) = lists.clone().into_parts();
    Ok(Arc::new(ListArray::try_new(item, offsets, items, absent)?))
}

impl TimeBase {
    /// The time at which the clip starts, given the `starts` of its words. A recipe counts as the row's
    /// own `tstart` does, `transcribe()` by default from the start of the file, and an earlier export
    /// from 0. Of these three, it is the first that leaves the words least outside the clip.
    fn origin(self, starts: &Float64Array) -> f64 {
        let (clip, [start, end]) = match self {
            Self::Of(clip, stated) => (clip, stated),
            Self::From(origin) => return origin,
        };
        let length = clip.end.map_or(f64::INFINITY, |end| end - clip.start);
        let is_whole_file = clip.start == 0.0 && clip.end.is_none();
        let is_of_clip = |start: &f64| {
            end.is_none_or(|end| clip.end.is_none() || (end - start - length).abs() < MILLISECOND)
        };
        let outside = |origin: &f64| {
            let distances = starts
                .iter()
                .flatten()
                .map(|time| (origin - time).max(time - origin - length).max(0.0));
            (distances.sum::<f64>() / MILLISECOND) as u64
        };
        let stated = start.filter(|start| !is_whole_file && is_of_clip(start));
        stated.into_iter().chain([clip.start, 0.0]).min_by_key(outside).unwrap_or(0.0)
    }
}
