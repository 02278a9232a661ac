use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use itertools::izip;

use super::turns::Turns;
use super::values::{floats, keys, lengths, lists, segments, structure, zip_lists};
use crate::error::{Error, Result};
use crate::query::udf::{Argument, Body, Function};
use crate::segments::Segment;
use crate::speakers::Floor;

pub const ASSIGN_SPEAKERS: Function = Function {
    name: "assign_speakers",
    syntax: "assign_speakers(words, turns)",
    description: "The `words` of `transcribe` or `align`, each with the `speaker` of `turns` who has \
        [the floor](speakers.md#transcripts) for most of it: a list of `{tstart, tend, word, probability, speaker}`.",
    example: "SELECT assign_speakers(transcribe(audio, {model: 'tiny', timestamps: 'words'})['words'], diarize(audio))\nFROM read_audio('corpus')",
    arguments: &[Argument::List, Argument::List],
    constants: &[],
    options: &[],
    returns: || column(&[]).data_type().clone(),
    body: Body::Pure(|_, _| Ok(Box::new(|columns| Ok(column(&zip_lists(columns, assign)?))))),
};

struct Word {
    span: Segment,
    text: Option<String>,
    probability: Option<f64>,
    speaker: Option<String>,
}

fn assign(words: &dyn Array, turns: &dyn Array) -> Result<Vec<Word>> {
    let (name, field) = (ASSIGN_SPEAKERS.name, |name| words.as_struct_opt()?.column_by_name(name));
    let texts = match field("word") {
        Some(texts) => keys(texts)?,
        None if words.is_empty() => return Ok(Vec::new()),
        None => {
            let found = words.data_type();
            return Err(Error::invalid(format!(
                "{name}: a word is {{tstart, tend, word}}, not {found}"
            )));
        }
    };
    let probabilities = match field("probability") {
        Some(given) => cast(given, &DataType::Float64)?.as_primitive::<Float64Type>().clone(),
        None => Float64Array::new_null(words.len()),
    };
    let turns = Turns::of(name, turns)?;
    let floor = Floor::new(&turns.turns);
    let words =
        izip!(segments(name, words)?, &texts, &probabilities).map(|(span, text, probability)| {
            Word {
                span,
                text: text.map(String::from),
                probability,
                speaker: turns.name(floor.speaker_of(span)),
            }
        });
    Ok(words.collect())
}

fn column(rows: &[Option<Vec<Word>>]) -> ArrayRef {
    let words = || rows.iter().flatten().flatten();
    let items = structure([
        ("tstart", floats(words().map(|word| word.span.start))),
        ("tend", floats(words().map(|word| word.span.end))),
        ("word", Arc::new(words().map(|word| word.text.as_deref()).collect::<StringArray>())),
        ("probability", Arc::new(words().map(|word| word.probability).collect::<Float64Array>())),
        ("speaker", Arc::new(words().map(|word| word.speaker.as_deref()).collect::<StringArray>())),
    ]);
    lists(items, &lengths(rows))
}
