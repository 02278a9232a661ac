use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::DataType;
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::udf::{Argument, Body, Function, Kernel};
use crate::text::spell_out;

pub const SPELL_OUT: Function = Function {
    name: "spell_out",
    syntax: "spell_out(text, language)",
    description: "The text with its numbers, dates, times and money in words, by the crate `text-processing-rs`. A number \
        from 1100 to 2099 with no comma or unit is read as a year, and `1/5/2025` has its month first. What has no known \
        reading, such as `R2D2` or `3/4`, keeps its digits. The language must be English: in any other, a text with digits is \
        an error.",
    example: "SELECT spell_out('It cost $5.50 on January 5, 2025.', 'en')",
    arguments: &[Argument::Text, Argument::Text],
    constants: &[],
    options: &[],
    returns: || DataType::Utf8,
    body: Body::Pure(bind),
};

fn bind(_: &Options, _: &Arc<Engine>) -> Result<Kernel> {
    Ok(Box::new(|columns| {
        let spell = |(text, language): (&str, &str)| {
            let code = language.split(['-', '_']).next().unwrap_or_default();
            match code.eq_ignore_ascii_case("en") || !text.contains(char::is_numeric) {
                true => Ok(spell_out(text)),
                false => Err(Error::data(format!(
                    "spell_out knows only the language 'en', not '{language}'"
                ))),
            }
        };
        let rows = columns[0].as_string::<i32>().iter().zip(columns[1].as_string::<i32>());
        let spelled: StringArray =
            rows.map(|(text, language)| text.zip(language).map(spell).transpose()).try_collect()?;
        Ok(Arc::new(spelled))
    }))
}
