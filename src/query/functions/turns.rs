//! Lists of speaker turns as Arrow values.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use itertools::Itertools;

use super::values::{floats, keys, segments, structure};
use crate::error::{Error, Result};
use crate::segments::Segment;
use crate::speakers::Turn;

/// One recording's turns, and the names that their speakers' numbers stand for.
pub struct Turns {
    pub turns: Vec<Turn>,
    pub names: Vec<String>,
}

impl Turns {
    /// Reads a `list` of `{tstart, tend, speaker}` or of `{speaker, turns}`, which is an argument of `function`.
    pub fn of(function: &str, list: &dyn Array) -> Result<Self> {
        let speakers =
            match list.as_struct_opt().and_then(|fields| fields.column_by_name("speaker")) {
                Some(speakers) => keys(speakers)?,
                None if list.is_empty() => StringArray::new_null(0),
                None => {
                    let found = list.data_type();
                    return Err(Error::invalid(format!(
                        "{function}: a turn is {{tstart, tend, speaker}}, not {found}"
                    )));
                }
            };
        let (mut numbers, mut names) = (HashMap::new(), Vec::new());
        let turn = |(span, name): (Segment, Option<_>)| {
            let name = name.ok_or_else(|| {
                Error::data(format!("{function}: the turn at {} s has no speaker", span.start))
            })?;
            let speaker = *numbers.entry(name).or_insert_with(|| {
                names.push(String::from(name));
                names.len() - 1
            });
            Ok::<_, Error>(Turn { span, speaker })
        };
        let of_voices = list
            .as_struct_opt()
            .and_then(|fields| fields.column_by_name("turns")?.as_list_opt::<i32>());
        let spans: Vec<Vec<Segment>> = match of_voices {
            Some(lists) => lists
                .iter()
                .map(|own| own.map_or(Ok(Vec::new()), |own| segments(function, &own)))
                .try_collect()?,
            None => segments(function, list)?.into_iter().map(|span| vec![span]).collect(),
        };
        let turns = spans
            .into_iter()
            .zip(&speakers)
            .flat_map(|(spans, name)| spans.into_iter().map(move |span| (span, name)));
        let turns = turns.map(turn).try_collect()?;
        Ok(Self { turns, names })
    }

    /// The name of a `speaker`, if there is one.
    pub fn name(&self, speaker: Option<usize>) -> Option<String> {
        speaker.map(|speaker| self.names[speaker].clone())
    }
}

/// Stretches with their speakers, as `{tstart, tend, speaker}`.
pub fn items<'a>(turns: impl Iterator<Item = &'a (Segment, Option<String>)> + Clone) -> ArrayRef {
    structure([
        ("tstart", floats(turns.clone().map(|(span, _)| span.start))),
        ("tend", floats(turns.clone().map(|(span, _)| span.end))),
        (
            "speaker",
            Arc::new(turns.map(|(_, speaker)| speaker.as_deref()).collect::<StringArray>()),
        ),
    ])
}
