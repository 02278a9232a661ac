//! Arrow values that several functions take or give.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, ListArray, StringArray, StructArray,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields, Float64Type};
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::models::asr::TimedText;
use crate::query::udf::AudioArg;
use crate::segments::Segment;
use crate::sources::Resolver;
use crate::sources::reference::{AudioRef, Stretch};

/// The references in `audio`, each with its stretch changed by `narrow` and a parameter of its row.
pub fn narrow<T>(
    audio: &dyn Array,
    parameters: impl Iterator<Item = Option<T>>,
    resolver: &Resolver,
    narrow: impl Fn(Stretch, T) -> Result<Stretch>,
) -> Result<ArrayRef> {
    let row = |(audio, parameter): (AudioArg, T)| {
        let AudioRef { source, stretch } = audio.resolve(resolver)?;
        let stretch = narrow(stretch, parameter).map_err(|error| error.about(&source.place))?;
        Ok::<_, Error>(AudioRef { source, stretch })
    };
    let rows = AudioArg::from_array(audio)?.into_iter().zip(parameters);
    let narrowed: Vec<_> =
        rows.map(|(audio, parameter)| audio.zip(parameter).map(row).transpose()).try_collect()?;
    Ok(AudioRef::to_array(narrowed.iter().map(Option::as_ref)))
}

/// Any values as text, by which they are hashed, so that 7 and '7' are one key.
pub fn keys(column: &dyn Array) -> Result<StringArray> {
    if !column.data_type().is_nested() {
        return Ok(cast(column, &DataType::Utf8)?.as_string().clone());
    }
    let text = |row| {
        column
            .is_valid(row)
            .then(|| arrow::util::display::array_value_to_string(column, row))
            .transpose()
    };
    Ok((0..column.len()).map(text).try_collect()?)
}

/// The times in a `list` of `{tstart, tend}` or of pairs, which is an argument of `function`.
pub fn segments(function: &str, list: &dyn Array) -> Result<Vec<Segment>> {
    /// The latest time that a segment may have, which is over a hundred days. Splitting a longer segment would be a way to run out of memory.
    const MAX_TIME: f64 = 1e7;
    let times = |array: &dyn Array| {
        Ok::<_, Error>(
            cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().iter().collect_vec(),
        )
    };
    let wrong_type = || {
        Error::invalid(format!(
            "{function}: a segment is {{tstart, tend}} or a pair, not {}",
            list.data_type()
        ))
    };
    let pairs: Vec<Vec<Option<f64>>> = match list.data_type() {
        _ if list.is_empty() => Vec::new(),
        DataType::Struct(_) => {
            let field = |name| times(list.as_struct().column_by_name(name).ok_or_else(wrong_type)?);
            field("tstart")?
                .into_iter()
                .zip(field("tend")?)
                .map(|(start, end)| vec![start, end])
                .collect()
        }
        DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..) => {
            let list = cast(list, &DataType::new_list(DataType::Float64, true))?;
            list.as_list::<i32>()
                .iter()
                .map(|pair| pair.map_or(Ok(Vec::new()), |pair| times(&pair)))
                .try_collect()?
        }
        _ => return Err(wrong_type()),
    };
    let segment = |pair: Vec<Option<f64>>| match pair[..] {
        [Some(start), Some(end)] if 0.0 <= start && start <= end && end <= MAX_TIME => {
            Ok(Segment { start, end })
        }
        _ => {
            let times = pair
                .iter()
                .map(|time| time.map_or("NULL".into(), |time| time.to_string()))
                .join(", ");
            Err(Error::data(format!("{function}: ({times}) is not a start and an end in seconds")))
        }
    };
    pairs.into_iter().map(segment).collect()
}

/// A struct of nullable fields.
pub fn structure<const N: usize>(columns: [(&str, ArrayRef); N]) -> ArrayRef {
    let fields: Fields = columns
        .iter()
        .map(|(name, column)| Field::new(*name, column.data_type().clone(), true))
        .collect();
    Arc::new(StructArray::new(fields, columns.map(|(_, column)| column).into(), None))
}

/// Consecutive runs of `items` as lists. A length of `None` is a NULL.
pub fn lists(items: ArrayRef, lengths: &[Option<usize>]) -> ArrayRef {
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let offsets =
        arrow::buffer::OffsetBuffer::from_lengths(lengths.iter().map(|length| length.unwrap_or(0)));
    Arc::new(ListArray::new(
        field,
        offsets,
        items,
        Some(lengths.iter().map(Option::is_some).collect()),
    ))
}

/// One row: `values` as a list of lists that are each `width` long.
pub fn matrix(values: ArrayRef, width: usize) -> ArrayRef {
    let rows = values.len() / width;
    lists(lists(values, &vec![Some(width); rows]), &[Some(rows)])
}

pub fn floats(values: impl IntoIterator<Item = f64>) -> ArrayRef {
    Arc::new(arrow::array::Float64Array::from_iter_values(values))
}

pub fn integers(values: impl IntoIterator<Item = usize>) -> ArrayRef {
    Arc::new(arrow::array::Int64Array::from_iter_values(values.into_iter().map(|n| n as i64)))
}

/// The starts, the ends and the texts of `items`, as three columns.
pub fn timed<'a>(items: impl Iterator<Item = &'a TimedText> + Clone) -> [ArrayRef; 3] {
    [
        floats(items.clone().map(|item| item.seconds.start)),
        floats(items.clone().map(|item| item.seconds.end)),
        Arc::new(items.map(|item| Some(&item.text)).collect::<StringArray>()),
    ]
}

/// Words with their probabilities, as `{tstart, tend, word, probability}`.
pub fn words<'a>(words: impl Iterator<Item = &'a (TimedText, f64)> + Clone) -> ArrayRef {
    let [tstart, tend, word] = timed(words.clone().map(|(word, _)| word));
    let probability = floats(words.map(|(_, probability)| *probability));
    structure([("tstart", tstart), ("tend", tend), ("word", word), ("probability", probability)])
}

/// Segments as `{tstart, tend}`.
pub fn spans<'a>(segments: impl Iterator<Item = &'a Segment> + Clone) -> ArrayRef {
    let tstart = floats(segments.clone().map(|segment| segment.start));
    structure([("tstart", tstart), ("tend", floats(segments.map(|segment| segment.end)))])
}

/// The length of each of `rows`, for [`lists`].
pub fn lengths<T>(rows: &[Option<Vec<T>>]) -> Vec<Option<usize>> {
    rows.iter().map(|row| row.as_ref().map(Vec::len)).collect()
}

/// What `combine` makes of each row's two lists, or `None` where either is NULL.
pub fn zip_lists<T>(
    columns: &[ArrayRef],
    combine: impl Fn(&dyn Array, &dyn Array) -> Result<T>,
) -> Result<Vec<Option<T>>> {
    let rows = columns[0].as_list::<i32>().iter().zip(columns[1].as_list::<i32>().iter());
    rows.map(|(first, second)| first.zip(second).map(|(a, b)| combine(&a, &b)).transpose())
        .collect()
}

/// The items of each of `lists`, without copying them. A NULL has none.
pub fn slices<T: ArrowPrimitiveType>(lists: &ListArray) -> Result<Vec<&[T::Native]>> {
    let (items, ends) = (lists.values().as_primitive::<T>(), lists.value_offsets());
    let slice = |row: usize| {
        let places = ends[row] as usize..ends[row + usize::from(lists.is_valid(row))] as usize;
        match items.null_count() > 0 && places.clone().any(|at| items.is_null(at)) {
            true => Err(Error::invalid("a list has a NULL in it")),
            false => Ok(&items.values()[places]),
        }
    };
    (0..lists.len()).map(slice).collect()
}

/// The number of items in all the lists of `column`.
pub fn item_count(column: &dyn Array) -> usize {
    column.as_list::<i32>().offsets().lengths().sum()
}
