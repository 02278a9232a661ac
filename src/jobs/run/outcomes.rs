//! What became of each recording that a recipe has been run on.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::try_join_all;
use itertools::{Itertools, izip};

use super::observations::Observation;
use super::plan::Analysis;
use super::work::Pending;
use crate::error::{ErrorKind, Result};
use crate::jobs::log::{Hash, Outcome, Processed, Results, ShardUpdates, Status, read_spools};
use crate::query::{Engine, probe};
use crate::sources::record::Record;

/// The results of `recordings`, whose rows are in `spools`. Each has one of the `observations`.
pub async fn results(
    recordings: &[Pending],
    observations: Vec<Observation>,
    spools: Vec<Arc<File>>,
    analysis: &Analysis,
    engine: &Engine,
) -> Result<Results> {
    let lengths = recordings.iter().map(|pending| length(&pending.record, engine));
    let lengths = try_join_all(lengths).await?;
    let checksums = recordings.iter().map(|pending| checksum(pending, analysis.decodes, engine));
    let checksums = try_join_all(checksums).await?;

    let mut counts: HashMap<(String, String), u64> = HashMap::new();
    if let Some(origin) = analysis.origin {
        read_spools(&spools, |batch| {
            for (count, (shard, key)) in origin.of(batch.columns()).dedup_with_count() {
                *counts.entry((shard.into(), key.into())).or_default() += count as u64;
            }
            Ok(())
        })?;
    }
    // A recipe that combines an earlier job's rows may name that job's recordings, and so none of its own.
    let count =
        |Record { shard, key, .. }: &Record| counts.get(&(shard.to_string(), key.clone())).copied();
    let are_own =
        counts.is_empty() || recordings.iter().any(|pending| count(&pending.record).is_some());
    let mut processed = Vec::new();
    for (pending, seen, seconds, crc32) in izip!(recordings, observations, lengths, checksums) {
        let rows =
            (analysis.origin.is_some() && are_own).then(|| count(&pending.record).unwrap_or(0));
        let outcome = outcome(pending, &seen, seconds, rows);
        processed.push(Processed {
            coverage: pending.coverage(outcome.status, crc32),
            outcome,
            replaces: pending.replaces,
            moved_from: pending.moved_from.clone(),
            bytes: pending.bytes,
            seconds_heard: seen.seconds_heard,
        });
    }
    Ok(Results { recordings: processed, spools, updates: ShardUpdates::default() })
}

/// A recording's length in seconds, if it has audio that can be read.
fn length(record: &Record, engine: &Engine) -> impl Future<Output = Result<Option<f64>>> + use<> {
    let Some(audio) = record.audio() else { return std::future::ready(Ok(None)).left_future() };
    let stretch = audio.stretch;
    let seconds = probe(engine, audio).map(move |info| match info {
        Err(error) if error.kind() == ErrorKind::Data => Ok(None),
        info => Ok(Some(stretch.seconds(info?.seconds()))),
    });
    seconds.right_future()
}

/// The checksum of a recording's audio file, taken while the file is still cached.
fn checksum(
    pending: &Pending,
    is_wanted: bool,
    engine: &Engine,
) -> impl Future<Output = Result<Option<u32>>> + use<> {
    let Some(audio) = pending.record.audio().filter(|_| is_wanted) else {
        return std::future::ready(Ok(None)).left_future();
    };
    let (resolver, source, before) =
        (Arc::clone(&engine.resolver), Arc::clone(&audio.source), pending.file_stamp);
    let read = move || match resolver.checksum(&source) {
        Err(error) if error.is_unreadable() => Ok(None),
        // The rows may be of what the file held before it was written to, so the checksum must not
        // match on a rerun.
        Ok(crc32) if resolver.stamp(&source.place).ok().map(Hash) != before => Ok(Some(!crc32)),
        crc32 => crc32.map(Some),
    };
    engine.workers().run(read).right_future()
}

fn outcome(
    pending: &Pending,
    seen: &Observation,
    seconds: Option<f64>,
    rows: Option<u64>,
) -> Outcome {
    let record = &pending.record;
    let (status, error) = match (record.error.as_ref().or(seen.error.as_ref()), rows) {
        (Some(error), _) => (Status::Failed, Some(error.to_string())),
        (None, Some(0)) if record.audio().is_none() || seconds == Some(0.0) => {
            (Status::Empty, Some("no audio".into()))
        }
        (None, Some(0)) if seen.is_silent => (Status::Empty, Some("no speech".into())),
        (None, Some(0)) => (Status::Empty, Some("no row left by the query".into())),
        (None, _) => (Status::Ok, None),
    };
    let rows = rows.map(|rows| if status == Status::Failed { 0 } else { rows });
    Outcome {
        shard: Arc::clone(&record.shard),
        key: record.key.clone(),
        position: pending.position,
        status,
        error,
        seconds,
        rows,
    }
}
