use std::sync::Arc;

use arrow::array::{AsArray, Int64Array};
use arrow::datatypes::DataType;

use crate::query::udf::{Argument, Body, Function};
use crate::text::longest_loop;

pub const LONGEST_LOOP: Function = Function {
    name: "longest_loop",
    syntax: "longest_loop(text)",
    description: "The letters and digits in the longest stretch that says one phrase three times or more \
        in a row, or 0. Case, spaces and punctuation do not count, so it suits any script.",
    example: "SELECT longest_loop('And so on, and so on, and so on.')",
    arguments: &[Argument::Text],
    constants: &[],
    options: &[],
    returns: || DataType::Int64,
    body: Body::Pure(|_, _| {
        Ok(Box::new(|columns| {
            let texts = columns[0].as_string::<i32>().iter();
            Ok(Arc::new(texts.map(|text| Some(longest_loop(text?) as i64)).collect::<Int64Array>()))
        }))
    }),
};
