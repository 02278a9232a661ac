use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use itertools::Itertools;

use super::values::{floats, keys, lists, structure};
use crate::error::{Error, Result};
use crate::query::engine::Engine;
use crate::query::manual::{KEY, SEED};
use crate::query::options::Options;
use crate::query::udf::{Argument, Body, Function, Kernel};
use crate::segments::{Chunk, Draws, MergeRules, Segment, merge};

pub const MERGE_SEGMENTS: Function = Function {
    name: "merge_segments",
    syntax: "merge_segments(segments [, options])",
    description: "Merges a list of `{tstart, tend}` or of pairs, in any order, into a list of `{i, \
        imax, tstart, tend, speaker, segments}`, made for `unnest`. Segments join the open chunk, \
        with the pauses between them, until one would take it strictly past `max_seconds`. Those \
        with different values of a `speaker` field never merge. `segments` has the positions in \
        the list, from 1, of those in the chunk.",
    example: "SELECT key, unnest(merge_segments(vad(audio), {max_seconds: 15})) AS chunk FROM read_audio('corpus')",
    arguments: &[Argument::List],
    constants: &[],
    options: &[
        ("max_seconds", "28", "Whisper sometimes loses the last words of a full 30 s window"),
        ("min_seconds", "0", "Shorter chunks are dropped before numbering"),
        ("max_gap", "none", "A longer pause starts a new chunk"),
        (
            "split",
            "true",
            "A single segment over 30 s, or over `max_seconds` if that is more, is split evenly",
        ),
        (
            "random_cut",
            "false",
            "For each segment, at even odds, the limit is multiplied by a factor from 0.05 to 1",
        ),
        SEED,
        KEY,
    ],
    returns: || column(&[]).data_type().clone(),
    body: Body::Pure(bind),
};

/// Whisper's window, which a supplied segment is split to fit.
const WINDOW_SECONDS: f64 = 30.0;
/// The latest time that a segment may have, which is over a hundred days. Splitting a longer segment would be a way to run out of memory.
const MAX_TIME: f64 = 1e7;

fn bind(options: &Options, _: &Arc<Engine>) -> Result<Kernel> {
    let max_seconds = options.limit("max_seconds")?.unwrap_or(28.0);
    let rules = MergeRules {
        max_seconds,
        min_seconds: options.seconds("min_seconds")?.unwrap_or(0.0),
        max_gap: options.seconds("max_gap")?.unwrap_or(f64::INFINITY),
        split_over: if options.flag("split")?.unwrap_or(true) {
            max_seconds.max(WINDOW_SECONDS)
        } else {
            f64::INFINITY
        },
    };
    let seed = options.flag("random_cut")?.unwrap_or(false).then_some(options.seed()?);
    Ok(Box::new(move |columns| {
        let merge_row = |list: ArrayRef, key: Option<&str>| {
            let segments = segments(&list)?;
            let speakers = list
                .as_struct_opt()
                .and_then(|fields| fields.column_by_name("speaker"))
                .map(|speakers| keys(speakers))
                .transpose()?;
            let speaker = |index: usize| {
                speakers
                    .as_ref()
                    .filter(|speakers| speakers.is_valid(index))
                    .map(|speakers| speakers.value(index))
            };
            // Without a key, the times tell one recording from another.
            let times =
                || segments.iter().flat_map(|segment| segment.end.to_le_bytes()).collect_vec();
            let draws = seed.map(|seed| Draws::new(seed, &key.map_or_else(times, Vec::from)));
            let chunks = merge(&segments, speaker, &rules, draws).into_iter();
            Ok::<_, Error>(
                chunks.map(|chunk| (speaker(chunk.segments[0]).map(String::from), chunk)).collect(),
            )
        };
        let (lists, keys) = (columns[0].as_list::<i32>(), keys(&columns[1])?);
        let rows: Vec<_> = lists
            .iter()
            .zip(&keys)
            .map(|(list, key)| list.map(|list| merge_row(list, key)).transpose())
            .try_collect()?;
        Ok(column(&rows))
    }))
}

fn segments(list: &dyn Array) -> Result<Vec<Segment>> {
    let times = |array: &dyn Array| {
        Ok::<_, Error>(
            cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().iter().collect_vec(),
        )
    };
    let wrong_type = || {
        Error::invalid(format!(
            "merge_segments: a segment is {{tstart, tend}} or a pair, not {}",
            list.data_type()
        ))
    };
    let pairs: Vec<Vec<Option<f64>>> = match list.data_type() {
        _ if list.is_empty() => Vec::new(),
        DataType::Struct(_) => {
            let field = |name| times(list.as_struct().column_by_name(name).ok_or_else(wrong_type)?);
            field("tstart")?
                .into_iter()
                .zip(field("tend")?)
                .map(|(start, end)| vec![start, end])
                .collect()
        }
        DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..) => {
            let list = cast(list, &DataType::new_list(DataType::Float64, true))?;
            list.as_list::<i32>()
                .iter()
                .map(|pair| pair.map_or(Ok(Vec::new()), |pair| times(&pair)))
                .try_collect()?
        }
        _ => return Err(wrong_type()),
    };
    let segment = |pair: Vec<Option<f64>>| match pair[..] {
        [Some(start), Some(end)] if 0.0 <= start && start <= end && end <= MAX_TIME => {
            Ok(Segment { start, end })
        }
        _ => {
            let times = pair
                .iter()
                .map(|time| time.map_or("NULL".into(), |time| time.to_string()))
                .join(", ");
            Err(Error::data(format!(
                "merge_segments: ({times}) is not a start and an end in seconds"
            )))
        }
    };
    pairs.into_iter().map(segment).collect()
}

/// A recording's chunks, each with its speaker.
pub type Chunks = Vec<(Option<String>, Chunk)>;

pub fn column(rows: &[Option<Chunks>]) -> ArrayRef {
    let integers = |values: Vec<usize>| {
        Arc::new(Int64Array::from_iter_values(values.into_iter().map(|n| n as i64))) as ArrayRef
    };
    let (recordings, chunks) =
        (|| rows.iter().flatten(), || rows.iter().flatten().flatten().map(|(_, chunk)| chunk));
    // SQL counts from 1, so that these index a per-segment array as they are.
    let positions =
        integers(chunks().flat_map(|chunk| &chunk.segments).map(|index| index + 1).collect());
    let items = structure([
        ("i", integers(recordings().flat_map(|chunks| 0..chunks.len()).collect())),
        (
            "imax",
            integers(
                recordings().flat_map(|chunks| chunks.iter().map(|_| chunks.len() - 1)).collect(),
            ),
        ),
        ("tstart", floats(chunks().map(|chunk| chunk.span.start))),
        ("tend", floats(chunks().map(|chunk| chunk.span.end))),
        (
            "speaker",
            Arc::new(
                recordings()
                    .flatten()
                    .map(|(speaker, _)| speaker.as_deref())
                    .collect::<StringArray>(),
            ),
        ),
        (
            "segments",
            lists(positions, &chunks().map(|chunk| Some(chunk.segments.len())).collect_vec()),
        ),
    ]);
    lists(items, &rows.iter().map(|chunks| chunks.as_ref().map(Vec::len)).collect_vec())
}
