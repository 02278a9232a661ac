use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use itertools::Itertools;

use super::values::{floats, integers, keys, lengths, lists, segments, structure};
use crate::error::{Error, Result};
use crate::query::engine::Engine;
use crate::query::manual::{KEY, SEED};
use crate::query::options::Options;
use crate::query::udf::{Argument, Body, Function, Kernel};
use crate::segments::{Chunk, Draws, MergeRules, merge};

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

pub fn rules(options: &Options) -> Result<MergeRules> {
    let max_seconds = options.limit("max_seconds")?.unwrap_or(28.0);
    Ok(MergeRules {
        max_seconds,
        min_seconds: options.seconds("min_seconds")?.unwrap_or(0.0),
        max_gap: options.seconds("max_gap")?.unwrap_or(f64::INFINITY),
        split_over: if options.flag("split")?.unwrap_or(true) {
            max_seconds.max(WINDOW_SECONDS)
        } else {
            f64::INFINITY
        },
    })
}

fn bind(options: &Options, _: &Arc<Engine>) -> Result<Kernel> {
    let rules = rules(options)?;
    let seed = options.flag("random_cut")?.unwrap_or(false).then_some(options.seed()?);
    Ok(Box::new(move |columns| {
        let merge_row = |list: ArrayRef, key: Option<&str>| {
            let segments = segments("merge_segments", &list)?;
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

/// A recording's chunks, each with its speaker.
pub type Chunks = Vec<(Option<String>, Chunk)>;

pub fn column(rows: &[Option<Chunks>]) -> ArrayRef {
    let (recordings, chunks) =
        (|| rows.iter().flatten(), || rows.iter().flatten().flatten().map(|(_, chunk)| chunk));
    // SQL counts from 1, so that these index a per-segment array as they are.
    let positions = integers(chunks().flat_map(|chunk| &chunk.segments).map(|index| index + 1));
    let items = structure([
        ("i", integers(recordings().flat_map(|chunks| 0..chunks.len()))),
        ("imax", integers(recordings().flat_map(|chunks| chunks.iter().map(|_| chunks.len() - 1)))),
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
    lists(items, &lengths(rows))
}
