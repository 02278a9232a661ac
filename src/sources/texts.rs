//! Changing the texts in a column, at any depth.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, make_array};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use itertools::Itertools;

use crate::error::Result;

/// The column called `name`, with each text replaced by `change(field, text)`, where `field` names
/// the innermost field that holds it.
pub fn map_texts(
    name: &str,
    column: &ArrayRef,
    change: for<'a> fn(&str, &'a str) -> Cow<'a, str>,
) -> Result<ArrayRef> {
    let names = match column.data_type() {
        text if text.is_string() => {
            let plain = cast(column, &DataType::Utf8)?;
            let changed = plain.as_string::<i32>().iter().map(|text| Some(change(name, text?)));
            return Ok(cast(&changed.collect::<StringArray>(), text)?);
        }
        DataType::Struct(fields) => fields.iter().map(|field| field.name().as_str()).collect(),
        other if other.is_nested() => Vec::new(),
        _ => return Ok(Arc::clone(column)),
    };
    let data = column.to_data();
    let children = data.child_data().iter().zip(names.into_iter().chain(std::iter::repeat(name)));
    let children = children.map(|(child, name)| {
        map_texts(name, &make_array(child.clone()), change).map(|child| child.to_data())
    });
    let children = children.try_collect()?;
    Ok(make_array(data.into_builder().child_data(children).build()?))
}
