//! A row of text with its times, and the best times that it has for its words.

use arrow::array::RecordBatch;
use itertools::Itertools;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::export::sample::to_json;
use crate::text::unwrapped;

/// A word, a segment or a whole row.
#[derive(Clone, Deserialize)]
pub struct Timed {
    pub tstart: f64,
    pub tend: f64,
    #[serde(alias = "word")]
    pub text: String,
    pub probability: Option<f64>,
}

/// A stretch in which one speaker talks.
#[derive(Clone, Deserialize)]
pub struct Turn {
    pub tstart: f64,
    pub tend: f64,
    pub speaker: Option<String>,
}

#[derive(Deserialize)]
pub struct Row {
    /// What all rows of one recording have alike.
    pub recording: String,
    pub src_key: String,
    pub tstart: f64,
    pub tend: f64,
    #[serde(default)]
    pub text: String,
    pub total_seconds: Option<f64>,
    speaker: Option<String>,
    turns: Option<Vec<Turn>>,
    words: Option<Vec<Timed>>,
    segments: Option<Vec<Timed>>,
}

impl Row {
    pub fn of(fields: &RecordBatch) -> Result<Self> {
        let fields = to_json(fields)?;
        let key =
            fields.get("src_key").and_then(|key| key.as_str()).unwrap_or("a recording").to_owned();
        let bad = |why: &dyn std::fmt::Display| {
            Error::invalid(format!("a row of {key} cannot be written: {why}"))
        };
        let row: Self = serde_json::from_value(fields.into()).map_err(|error| bad(&error))?;
        let backwards = row.speaker_turns().find(|turn| !(0.0..=turn.tend).contains(&turn.tstart));
        match backwards {
            None => Ok(Self {
                text: unwrapped(&row.text.replace(|c: char| c.is_control() && c != '\n', " ")),
                ..row
            }),
            Some(Turn { tstart, tend, .. }) => {
                Err(bad(&format_args!("it runs from {tstart} s to {tend} s")))
            }
        }
    }

    /// The speaker's name on one line. Of one that a recipe has made unique to the recording, only the label is left.
    pub fn speaker(&self) -> Option<String> {
        let name = self.speaker.as_deref()?;
        let label = name.rfind("_SPEAKER_").filter(|_| name.starts_with(&self.src_key));
        let name = label.map_or(name, |at| &name[at + 1..]);
        Some(name.split_whitespace().join(" ")).filter(|name| !name.is_empty())
    }

    /// Its `turns`, or else the whole row as one. Those without a speaker of their own have the row's.
    pub fn speaker_turns(&self) -> impl Iterator<Item = Turn> {
        let whole = || vec![Turn { tstart: self.tstart, tend: self.tend, speaker: None }];
        let own = self.speaker.as_ref().filter(|name| !name.trim().is_empty());
        let turns = self.turns.clone().unwrap_or_else(whole).into_iter();
        turns.map(move |turn| Turn { speaker: turn.speaker.or_else(|| own.cloned()), ..turn })
    }

    pub fn whole(&self) -> Timed {
        Timed { tstart: self.tstart, tend: self.tend, text: self.text.clone(), probability: None }
    }

    /// Its words, unless it has none or its text has been changed since.
    pub fn timed_words(&self) -> Option<&[Timed]> {
        self.words
            .as_deref()
            .or(self.text.is_empty().then_some(&[]))
            .filter(|words| self.is_made_of(words))
    }

    /// Its segments, or else the whole row as one.
    pub fn segments(&self) -> Vec<Timed> {
        self.segments
            .clone()
            .filter(|segments| self.is_made_of(segments))
            .unwrap_or_else(|| vec![self.whole()])
    }

    fn is_made_of(&self, parts: &[Timed]) -> bool {
        let letters =
            |text: &str| text.chars().filter(|letter| !letter.is_whitespace()).collect_vec();
        parts.iter().flat_map(|part| letters(&part.text)).eq(letters(&self.text))
    }
}
