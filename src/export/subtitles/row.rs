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
    pub speaker: Option<String>,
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
        match 0.0 <= row.tstart && row.tstart <= row.tend {
            true => Ok(Self {
                text: unwrapped(&row.text.replace(|c: char| c.is_control() && c != '\n', " ")),
                ..row
            }),
            false => Err(bad(&format_args!("it runs from {} s to {} s", row.tstart, row.tend))),
        }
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
