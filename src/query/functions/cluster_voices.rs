use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use itertools::Itertools;

use super::values::{item_count, slices};
use crate::error::{Error, Result};
use crate::models::speaker::GE2E_THRESHOLD;
use crate::query::manual::Page;
use crate::query::udf::WindowFunction;
use crate::speakers::{CorpusVoice, cluster_voices};

pub const CLUSTER_VOICES: WindowFunction = WindowFunction {
    page: Page {
        syntax: "cluster_voices(embedding, seconds [, threshold [, recording]]) OVER (…)",
        description: "A window function: a number from 0 that is the same for [the rows of one speaker](speakers.md#across-a-corpus), \
            or NULL without an embedding. `seconds` is the speech behind each embedding. `threshold` is the cosine from which two long \
            recordings are one speaker; the default, 0.85, suits `ge2e`. Rows with the same `recording` are different speakers. With an `ORDER BY`, the same rows get the same numbers.",
        options: &[],
        example: "SELECT key, cluster_voices(speaker_embedding(audio, {model: 'ge2e'}), duration(audio)) OVER (ORDER BY key)\nFROM read_audio('corpus')",
    },
    coerce,
    returns: |_| DataType::Int64,
    bytes: |columns| {
        columns[0].len() * BYTES_PER_VOICE + item_count(&columns[0]) * BYTES_PER_NUMBER
    },
    body: speakers,
};

/// The memory that a voice takes beside its embedding: its row, its cluster, and its links in the index.
const BYTES_PER_VOICE: usize = 900;
/// The bytes for each number of an embedding: DataFusion's two copies, a cluster's mean, and the index's byte.
const BYTES_PER_NUMBER: usize = 11;

fn coerce(types: &[DataType]) -> Option<Vec<DataType>> {
    let wanted = [
        DataType::new_list(DataType::Float32, true),
        DataType::Float64,
        DataType::Float64,
        DataType::Utf8,
    ];
    let tests = [DataType::is_list, DataType::is_numeric, DataType::is_numeric];
    let fits = types.len() >= 2
        && types.iter().zip(tests).all(|(given, fits)| given.is_null() || fits(given));
    wanted.get(..types.len()).filter(|_| fits).map(Vec::from)
}

fn speakers(columns: &[ArrayRef]) -> Result<ArrayRef> {
    let embeddings = slices::<Float32Type>(columns[0].as_list())?;
    let seconds = columns[1].as_primitive::<Float64Type>();
    let thresholds =
        columns.get(2).into_iter().flat_map(|column| column.as_primitive::<Float64Type>());
    let threshold = match thresholds.dedup().at_most_one().map(Option::flatten) {
        Ok(None) => GE2E_THRESHOLD,
        Ok(Some(given @ 0.0..=1.0)) => given as f32,
        _ => return Err(Error::invalid("the threshold must be one number from 0 to 1")),
    };
    let has_voice =
        |&row: &usize| seconds.is_valid(row) && embeddings[row].iter().any(|&x| x != 0.0);
    let rows = (0..embeddings.len()).filter(has_voice).collect_vec();
    for &row in &rows {
        let (width, own, seconds) =
            (embeddings[rows[0]].len(), embeddings[row].len(), seconds.value(row));
        if own != width {
            return Err(Error::invalid(format!(
                "embeddings of {width} and of {own} numbers are from different models"
            )));
        } else if !embeddings[row].iter().all(|x| x.abs() < 1e15) {
            return Err(Error::invalid("an embedding has a number that is not finite"));
        } else if !(seconds > 0.0 && seconds < 1e9) {
            return Err(Error::invalid(format!("a voice cannot have {seconds} seconds")));
        }
    }

    let shared = columns.get(3).map(|recordings| shared_recordings(recordings.as_string()));
    let voices = rows.iter().map(|&row| CorpusVoice {
        embedding: embeddings[row],
        seconds: seconds.value(row) as f32,
        shared_recording: shared.as_ref().and_then(|shared| shared[row]),
    });
    let mut speakers = vec![None; embeddings.len()];
    for (&row, speaker) in
        rows.iter().zip(cluster_voices(voices, threshold).map_err(Error::internal)?)
    {
        speakers[row] = Some(speaker as i64);
    }
    Ok(Arc::new(Int64Array::from(speakers)))
}

/// For each of `recordings` that occurs more than once, the first row that has it.
fn shared_recordings(recordings: &StringArray) -> Vec<Option<u32>> {
    let (mut firsts, mut shared) = (HashMap::new(), vec![None; recordings.len()]);
    for (row, name) in recordings.iter().enumerate().filter(|(_, name)| name.is_some()) {
        let first = *firsts.entry(name).or_insert(row);
        if first != row {
            (shared[first], shared[row]) = (Some(first as u32), Some(first as u32));
        }
    }
    shared
}
