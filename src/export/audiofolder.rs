//! Hugging Face's AudioFolder: each split is a folder of clips, with a `metadata.jsonl` that names them.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;

use itertools::Itertools;
use serde_json::{Map, Value as Json};

use super::card;
use super::format::{FileFormat, Split, SplitWriter};
use super::lines::Lines;
use super::rows::{ExportRow, SpilledRows};
use super::sample::to_json;
use crate::error::Result;

/// `datasets` infers the columns' types from the first 10 MiB of each split's metadata. This is safely less.
const SEEN_BYTES: usize = 5 << 20;

/// The column of the clips' paths. One of that name in the rows was about another file.
const FILE_NAME: &str = "file_name";

/// The places in a column's values that are not null, such as `[].word`.
type Shape = BTreeSet<String>;

pub struct AudioFolder {
    left_out: Vec<String>,
    provenance: String,
}

impl AudioFolder {
    /// Leaves out the columns that would keep `datasets` from loading the export.
    pub fn new(rows: &SpilledRows, order: &[usize], provenance: String) -> Result<Self> {
        let mut whole = HashMap::<String, Shape>::new();
        let mut seen = vec![(0, HashMap::<String, Shape>::new()); rows.splits.len()];
        for &row in order {
            let ExportRow { name: clip, fields, .. } = rows.get(row)?;
            let (json, (bytes, shapes)) = (to_json(&fields)?, &mut seen[rows.split(row)]);
            for (name, value) in &json {
                add_shape(value, "", whole.entry(name.clone()).or_default());
                if *bytes < SEEN_BYTES {
                    add_shape(value, "", shapes.entry(name.clone()).or_default());
                }
            }
            if *bytes < SEEN_BYTES {
                *bytes += Json::from(json).to_string().len() + FILE_NAME.len() + clip.len();
            }
        }
        seen.retain(|(bytes, _)| *bytes > 0);

        let mut left_out = vec![FILE_NAME.into()];
        for (name, shape) in whole.into_iter().sorted() {
            if seen.iter().any(|(_, shapes)| shapes.get(&name) != Some(&shape)) {
                tracing::warn!(
                    "the column {name} is left out, because a split starts without values in it and `datasets` would refuse that; fill it with coalesce(), or use --format hf"
                );
            } else if name != FILE_NAME && shape.iter().chain([&name]).any(|name| names_files(name))
            {
                tracing::warn!(
                    "the column {name} is left out, because `datasets` would take it for more audio; rename it with AS"
                );
            } else {
                continue;
            }
            left_out.push(name);
        }
        Ok(Self { left_out, provenance })
    }
}

/// Whether `datasets` takes a column or a field of this name for the paths of audio.
fn names_files(name: &str) -> bool {
    name.strip_suffix('s').unwrap_or(name).ends_with(FILE_NAME)
}

fn add_shape(value: &Json, place: &str, shape: &mut Shape) {
    match value {
        Json::Null => return,
        Json::Array(items) => {
            let place = format!("{place}[]");
            items.iter().for_each(|item| add_shape(item, &place, shape));
        }
        Json::Object(fields) => {
            fields
                .iter()
                .for_each(|(name, value)| add_shape(value, &format!("{place}.{name}"), shape));
        }
        _ => {}
    }
    if !shape.contains(place) {
        shape.insert(place.into());
    }
}

impl FileFormat for AudioFolder {
    fn path(&self, split: &str, _: usize, _: usize) -> String {
        format!("{split}/metadata.jsonl")
    }

    fn begin(&self, file: File) -> Result<Box<dyn SplitWriter>> {
        let left_out = self.left_out.clone();
        Ok(Lines::plain(file, move |sample| {
            let mut line =
                Map::from_iter([(FILE_NAME.into(), sample.span()?.written_as.clone().into())]);
            line.extend(
                to_json(&sample.fields)?.into_iter().filter(|(name, _)| !left_out.contains(name)),
            );
            Ok(Json::from(line).to_string())
        }))
    }

    fn descriptions(&self, splits: &[Split]) -> Vec<(String, String)> {
        vec![(
            card::CARD.into(),
            card::card(splits, |split| format!("{split}/**"), None, &self.provenance),
        )]
    }
}
