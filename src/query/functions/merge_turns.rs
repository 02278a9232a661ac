use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use itertools::Itertools;

use super::merge_segments::{MERGE_SEGMENTS, rules};
use super::turns::Turns;
use super::values::{floats, integers, lengths, lists, segments, spans, structure, zip_lists};
use crate::error::Result;
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::udf::{Argument, Body, Function, Kernel};
use crate::segments::share_covered;
use crate::speakers::{SpeakerChunk, chunks_by_speaker};

pub const MERGE_TURNS: Function = Function {
    name: "merge_turns",
    syntax: "merge_turns(segments, turns [, options])",
    description: "Like `merge_segments`, but a chunk also ends where [the floor](speakers.md#transcripts) passes to another \
        speaker of `turns`. It gives a list of `{i, imax, tstart, tend, speaker, overlap, overlaps}`. `overlap` is the share of the chunk in \
        which several people talk, and `overlaps` has those stretches. The result of `voices` serves as `turns` too.",
    example: "SELECT key, unnest(merge_turns(vad(audio), diarize(audio))) AS chunk FROM read_audio('corpus')",
    arguments: &[Argument::List, Argument::List],
    constants: &[],
    options: MERGE_SEGMENTS.options.split_at(3).0,
    returns: || column(&[]).data_type().clone(),
    body: Body::Pure(bind),
};

/// A recording's chunks, each with its speaker's name.
type Chunks = Vec<(Option<String>, SpeakerChunk)>;

fn bind(options: &Options, _: &Arc<Engine>) -> Result<Kernel> {
    let rules = rules(options)?;
    Ok(Box::new(move |columns| {
        Ok(column(&zip_lists(columns, |speech, turns| {
            let turns = Turns::of(MERGE_TURNS.name, turns)?;
            let chunks =
                chunks_by_speaker(&segments(MERGE_TURNS.name, speech)?, &turns.turns, &rules);
            Ok(chunks.into_iter().map(|chunk| (turns.name(chunk.speaker), chunk)).collect())
        })?))
    }))
}

fn column(rows: &[Option<Chunks>]) -> ArrayRef {
    let (recordings, chunks) = (|| rows.iter().flatten(), || rows.iter().flatten().flatten());
    let overlaps = || chunks().map(|(_, chunk)| &chunk.overlaps);
    let items = structure([
        ("i", integers(recordings().flat_map(|chunks| 0..chunks.len()))),
        ("imax", integers(recordings().flat_map(|chunks| chunks.iter().map(|_| chunks.len() - 1)))),
        ("tstart", floats(chunks().map(|(_, chunk)| chunk.span.start))),
        ("tend", floats(chunks().map(|(_, chunk)| chunk.span.end))),
        ("speaker", Arc::new(chunks().map(|(name, _)| name.as_deref()).collect::<StringArray>())),
        ("overlap", floats(chunks().map(|(_, chunk)| share_covered(&chunk.overlaps, chunk.span)))),
        (
            "overlaps",
            lists(
                spans(overlaps().flatten()),
                &overlaps().map(|own| Some(own.len())).collect_vec(),
            ),
        ),
    ]);
    lists(items, &lengths(rows))
}
