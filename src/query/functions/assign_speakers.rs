use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray};
use itertools::Itertools;

use super::turns::Turns;
use super::values::{lengths, lists, structure, zip_lists};
use super::words::{self, Word};
use crate::error::Result;
use crate::query::udf::{Argument, Body, Function};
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

/// A recording's words, each with its speaker.
type Assigned = Vec<(Word, Option<String>)>;

fn assign(words: &dyn Array, turns: &dyn Array) -> Result<Assigned> {
    let words = Word::list(ASSIGN_SPEAKERS.name, words)?;
    if words.is_empty() {
        return Ok(Vec::new());
    }
    let turns = Turns::of(ASSIGN_SPEAKERS.name, turns)?;
    let floor = Floor::new(&turns.turns);
    let speakers = words.iter().map(|word| turns.name(floor.speaker_of(word.span))).collect_vec();
    Ok(words.into_iter().zip(speakers).collect())
}

fn column(rows: &[Option<Assigned>]) -> ArrayRef {
    let all = || rows.iter().flatten().flatten();
    let [tstart, tend, word, probability] = words::fields(all().map(|(word, _)| word));
    let speakers: StringArray = all().map(|(_, speaker)| speaker.as_deref()).collect();
    let items = structure([tstart, tend, word, probability, ("speaker", Arc::new(speakers))]);
    lists(items, &lengths(rows))
}
