use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Float64Array};
use itertools::Itertools;

use super::values::{lengths, lists, structure};
use super::words::{self, Word};
use crate::error::{Error, Result};
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::udf::{Argument, Body, Function, Kernel};
use crate::text::{English, chances, disputed};

const NAME: &str = "cross_check";

pub const CROSS_CHECK: Function = Function {
    name: NAME,
    syntax: "cross_check(words, other_text)",
    description: "`{confidence, words, disputed}`: [the share of the `words` of `transcribe` that are likely to be right](curate.md#confidence), \
        the words with each one's chance as its `probability`, and whether `other_text` differs at each. That is what a second \
        recogniser heard. If it is NULL, only the first one's probabilities count.",
    example: "SELECT cross_check(transcribe(audio, {timestamps: 'words'})['words'], transcribe(audio, {model: 'tiny'})['text'])\nFROM read_audio('corpus')",
    arguments: &[Argument::List, Argument::Text],
    constants: &[],
    options: &[],
    returns: || column(&[]).data_type().clone(),
    body: Body::Pure(bind),
};

/// A clip's words with their chances, and for each whether a second opinion differs.
type Checked = Vec<(Word, Option<bool>)>;

fn bind(_: &Options, engine: &Arc<Engine>) -> Result<Kernel> {
    let english = engine.models.english()?;
    Ok(Box::new(move |columns| {
        let rows = columns[0].as_list::<i32>().iter().zip(columns[1].as_string::<i32>());
        let rows = rows.map(|(words, other)| {
            words.map(|words| check(Word::list(NAME, &words)?, other, &english)).transpose()
        });
        Ok(column(&rows.collect::<Result<Vec<_>>>()?))
    }))
}

fn check(words: Vec<Word>, other: Option<&str>, english: &English) -> Result<Checked> {
    let texts = words.iter().map(|word| word.heard().text).collect_vec();
    let disputes = other.map(|other| disputed(&texts, other, english));
    let probability = |word: &Word| match word.probability {
        Some(own @ 0.0..=1.0) => Ok(own),
        _ => Err(Error::data(format!(
            "{NAME}: the word '{}' has no probability from 0 to 1",
            word.heard().text
        ))),
    };
    let probabilities: Vec<f64> = words.iter().map(probability).try_collect()?;
    let checked = |(at, (word, chance)): (usize, (Word, f64))| {
        (Word { probability: Some(chance), ..word }, disputes.as_ref().map(|disputes| disputes[at]))
    };
    Ok(words
        .into_iter()
        .zip(chances(&probabilities, disputes.as_deref()))
        .enumerate()
        .map(checked)
        .collect())
}

fn column(rows: &[Option<Checked>]) -> ArrayRef {
    let mean = |words: &Checked| {
        let sum = words
            .iter()
            .filter_map(|(word, _)| word.probability)
            .fold(0.0, |sum, chance| sum + chance);
        sum / words.len().max(1) as f64
    };
    let (all, lengths) = (|| rows.iter().flatten().flatten(), lengths(rows));
    let disputed: BooleanArray = all().map(|(_, is_disputed)| *is_disputed).collect();
    structure([
        (
            "confidence",
            Arc::new(rows.iter().map(|row| row.as_ref().map(mean)).collect::<Float64Array>()),
        ),
        ("words", lists(structure(words::fields(all().map(|(word, _)| word))), &lengths)),
        ("disputed", lists(Arc::new(disputed), &lengths)),
    ])
}
