//! Arrow values that several functions take or give.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields};
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::query::udf::AudioArg;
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
    Arc::new(arrow::array::ListArray::new(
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
