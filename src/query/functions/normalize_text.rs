use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::DataType;

use crate::error::Result;
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::udf::{Argument, Body, Function, Kernel};
use crate::text;

pub const NORMALIZE_TEXT: Function = Function {
    name: "normalize_text",
    syntax: "normalize_text(text [, style])",
    description: "The text in lower case without punctuation; in the style 'english', also with numbers in digits and American spellings.",
    example: "SELECT normalize_text('Mr. Grey''s twenty-one colours', 'english')",
    arguments: &[Argument::Text],
    constants: &["style"],
    options: &[],
    returns: || DataType::Utf8,
    body: Body::Pure(bind),
};

fn bind(options: &Options, engine: &Arc<Engine>) -> Result<Kernel> {
    let is_english =
        options.choice("style", &[("basic", false), ("english", true)])?.unwrap_or(false);
    let english = is_english.then(|| engine.models.english()).transpose()?;
    Ok(Box::new(move |columns| {
        let normalize = |row| {
            english.as_ref().map_or_else(|| text::basic(row), |english| english.normalize(row))
        };
        Ok(Arc::new(
            columns[0]
                .as_string::<i32>()
                .iter()
                .map(|row| row.map(normalize))
                .collect::<StringArray>(),
        ))
    }))
}
