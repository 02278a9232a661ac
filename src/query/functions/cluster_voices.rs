//! The window function `cluster_voices`.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::datatypes::{DataType, Field, FieldRef, Float32Type, Float64Type};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl,
};
use indicatif::HumanBytes;
use itertools::Itertools;

use crate::budget::Budget;
use crate::error::{Error, ErrorKind, Result};
use crate::models::speaker::GE2E_THRESHOLD;
use crate::query::manual::Page;
use crate::speakers::{CorpusVoice, cluster_voices};

pub const CLUSTER_VOICES: Page = Page {
    syntax: "cluster_voices(embedding, seconds [, threshold [, recording]]) OVER (…)",
    description: "A window function: a number from 0 that is the same for [the rows of one speaker](speakers.md#across-a-corpus), \
        or NULL without an embedding. `seconds` is the speech behind each embedding. `threshold` is the cosine from which two long \
        recordings are one speaker; the default, 0.85, suits `ge2e`. Rows with the same `recording` are different speakers. With an `ORDER BY`, the same rows get the same numbers.",
    options: &[],
    example: "SELECT key, cluster_voices(speaker_embedding(audio, {model: 'ge2e'}), duration(audio)) OVER (ORDER BY key)\nFROM read_audio('corpus')",
};

/// The memory that a voice takes beside its embedding: its row, its cluster, and its links in the index.
const BYTES_PER_VOICE: usize = 700;
/// The bytes for each number of an embedding: DataFusion's two copies, a cluster's mean, and the index's byte.
const BYTES_PER_NUMBER: usize = 11;

pub fn function(budget: Budget) -> WindowUDF {
    let signature = Signature::user_defined(Volatility::Immutable);
    WindowUDF::new_from_impl(ClusterVoices { signature, room: budget.queries_and_models() })
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct ClusterVoices {
    signature: Signature,
    /// The bytes that it may take. DataFusion does not count what a window function holds.
    room: usize,
}

fn misuse(problem: impl std::fmt::Display) -> Error {
    Error::invalid(format!("cluster_voices: {problem}"))
}

impl WindowUDFImpl for ClusterVoices {
    fn name(&self) -> &str {
        CLUSTER_VOICES.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> DataFusionResult<Vec<DataType>> {
        let is_number = |given: &DataType| given.is_numeric() || given.is_null();
        match types {
            [embedding, others @ ..]
                if (embedding.is_list() || embedding.is_null())
                    && matches!(others.len(), 1..=3)
                    && others.iter().take(2).all(is_number) =>
            {
                let embedding = DataType::new_list(DataType::Float32, true);
                Ok([embedding, DataType::Float64, DataType::Float64, DataType::Utf8][..types.len()]
                    .into())
            }
            _ => Err(misuse(format_args!("expected {}", CLUSTER_VOICES.syntax)).into()),
        }
    }

    fn field(&self, arguments: WindowUDFFieldArgs<'_>) -> DataFusionResult<FieldRef> {
        Ok(Arc::new(Field::new(arguments.name(), DataType::Int64, true)))
    }

    fn partition_evaluator(
        &self,
        _: PartitionEvaluatorArgs<'_>,
    ) -> DataFusionResult<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(self.clone()))
    }
}

impl PartitionEvaluator for ClusterVoices {
    fn evaluate_all(&mut self, columns: &[ArrayRef], _: usize) -> DataFusionResult<ArrayRef> {
        Ok(Arc::new(self.speakers(columns)?))
    }
}

impl ClusterVoices {
    fn speakers(&self, columns: &[ArrayRef]) -> Result<Int64Array> {
        let (embeddings, seconds) =
            (columns[0].as_list::<i32>(), columns[1].as_primitive::<Float64Type>());
        let thresholds = columns.get(2).map(|column| column.as_primitive::<Float64Type>());
        let threshold = match thresholds
            .iter()
            .flat_map(|column| column.iter())
            .dedup()
            .at_most_one()
            .map(Option::flatten)
        {
            Ok(None) => GE2E_THRESHOLD,
            Ok(Some(given @ 0.0..=1.0)) => given as f32,
            _ => return Err(misuse("the threshold must be one number from 0 to 1")),
        };
        let numbers = embeddings.values().as_primitive::<Float32Type>();
        let embedding = |row: usize| {
            &numbers.values()[embeddings.value_offsets()[row] as usize..]
                [..embeddings.value_length(row) as usize]
        };
        let has_voice = |&row: &usize| {
            embeddings.is_valid(row)
                && seconds.is_valid(row)
                && embedding(row).iter().any(|&x| x != 0.0)
        };
        let rows = (0..embeddings.len()).filter(has_voice).collect_vec();
        let width = rows.first().map_or(0, |&row| embedding(row).len());
        for &row in &rows {
            if embedding(row).len() != width {
                let other = embedding(row).len();
                return Err(misuse(format_args!(
                    "embeddings of {width} and of {other} numbers are from different models"
                )));
            } else if !embedding(row).iter().all(|x| x.abs() < 1e15)
                || embeddings.value(row).null_count() > 0
            {
                return Err(misuse("an embedding has a NULL, or a number that is not finite"));
            } else if !(seconds.value(row) > 0.0 && seconds.value(row) < 1e9) {
                return Err(misuse(format_args!(
                    "a voice cannot have {} seconds",
                    seconds.value(row)
                )));
            }
        }
        let bytes = rows.len() * (BYTES_PER_VOICE + width * BYTES_PER_NUMBER);
        if bytes > self.room {
            let ([bytes, room], count) =
                ([bytes, self.room].map(|bytes| HumanBytes(bytes as u64)), rows.len());
            let why = format!(
                "cluster_voices: {count} voices take {bytes}, and --memory leaves queries {room}; raise it"
            );
            return Err(Error::new(ErrorKind::OutOfMemory, why));
        }

        let shared = columns.get(3).map(|recordings| shared_recordings(recordings.as_string()));
        let voices = rows.iter().map(|&row| CorpusVoice {
            embedding: embedding(row),
            seconds: seconds.value(row) as f32,
            shared_recording: shared.as_ref().and_then(|shared| shared[row]),
        });
        let mut speakers = vec![None; embeddings.len()];
        for (&row, speaker) in
            rows.iter().zip(cluster_voices(voices, threshold).map_err(Error::internal)?)
        {
            speakers[row] = Some(speaker as i64);
        }
        Ok(speakers.into())
    }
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
