//! Lists of timed words as Arrow values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use itertools::izip;

use super::values::{floats, keys, segments};
use crate::align::HeardWord;
use crate::error::{Error, Result};
use crate::segments::Segment;

/// A word as `transcribe` and `align` give it.
#[derive(Clone)]
pub struct Word {
    pub span: Segment,
    pub text: Option<String>,
    pub probability: Option<f64>,
}

impl Word {
    /// Reads a `list` of `{tstart, tend, word}`, with or without a `probability`, which is an argument of `function`.
    pub fn list(function: &str, list: &dyn Array) -> Result<Vec<Self>> {
        let field = |name| list.as_struct_opt()?.column_by_name(name);
        let texts = match field("word") {
            Some(texts) => keys(texts)?,
            None if list.is_empty() => return Ok(Vec::new()),
            None => {
                let found = list.data_type();
                return Err(Error::invalid(format!(
                    "{function}: a word is {{tstart, tend, word}}, not {found}"
                )));
            }
        };
        let probabilities = match field("probability") {
            Some(given) => cast(given, &DataType::Float64)?.as_primitive::<Float64Type>().clone(),
            None => Float64Array::new_null(list.len()),
        };
        let words = izip!(segments(function, list)?, &texts, &probabilities);
        let word = |(span, text, probability): (_, Option<&str>, _)| Self {
            span,
            text: text.map(String::from),
            probability,
        };
        Ok(words.map(word).collect())
    }

    /// The word as alignment takes it, in which a NULL is empty.
    pub fn heard(&self) -> HeardWord<'_> {
        HeardWord { text: self.text.as_deref().unwrap_or_default(), seconds: self.span }
    }
}

/// The fields `tstart`, `tend`, `word` and `probability` of `words`.
pub fn fields<'a>(words: impl Iterator<Item = &'a Word> + Clone) -> [(&'static str, ArrayRef); 4] {
    [
        ("tstart", floats(words.clone().map(|word| word.span.start))),
        ("tend", floats(words.clone().map(|word| word.span.end))),
        ("word", Arc::new(words.clone().map(|word| word.text.as_deref()).collect::<StringArray>())),
        ("probability", Arc::new(words.map(|word| word.probability).collect::<Float64Array>())),
    ]
}
