//! Recordings that a recipe is through with: their rows, and what became of each.

use std::collections::HashMap;
use std::fs::File;
use std::io::Seek;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use futures::FutureExt;
use futures::future::try_join_all;
use itertools::{Itertools, izip};

use super::marker::{Amount, Hash};
use super::notes::Note;
use super::plan::Shape;
use super::status::{Outcome, Status};
use super::work::{Pending, Work};
use crate::error::{ErrorKind, Result};
use crate::query::{Engine, probe};
use crate::sources::record::Record;

/// What one commit is made of.
#[derive(Default)]
pub struct Done {
    pub work: Work,
    /// One for each of `work`'s recordings.
    pub outcomes: Vec<Outcome>,
    pub seconds_heard: f64,
    /// Arrow streams of the query's rows. They may have those of failed recordings and of others too.
    spools: Vec<Arc<File>>,
}

impl Done {
    /// There is one of the `notes` for each of the `recordings`.
    pub async fn new(
        recordings: Vec<Pending>,
        notes: Vec<Note>,
        spools: Vec<Arc<File>>,
        (shape, engine): (&Shape, &Engine),
    ) -> Result<Self> {
        let records = || recordings.iter().map(|pending| &pending.record);
        let lengths = try_join_all(records().map(|record| length(record, engine))).await?;
        let checksums = recordings.iter().map(|pending| checksum(pending, shape.decodes, engine));
        let checksums = try_join_all(checksums).await?;
        let seconds_heard = notes.iter().map(|note| note.seconds_heard).sum();
        let mut done = Self { seconds_heard, spools, ..Self::default() };

        let mut counts: HashMap<(String, String), u64> = HashMap::new();
        if let Some(origin) = shape.origin {
            done.for_each_batch(|batch| {
                for (count, (shard, key)) in origin.of(&batch).dedup_with_count() {
                    *counts.entry((shard.into(), key.into())).or_default() += count as u64;
                }
                Ok(())
            })?;
        }
        let outcomes =
            izip!(&recordings, notes, lengths, checksums).map(|(pending, note, seconds, crc32)| {
                let Record { shard, key, .. } = &pending.record;
                let count = || counts.get(&(shard.to_string(), key.clone())).copied().unwrap_or(0);
                Outcome { crc32, ..outcome(pending, note, seconds, shape.origin.map(|_| count())) }
            });
        done.outcomes = outcomes.collect();
        done.work.recordings = recordings;
        Ok(done)
    }

    pub fn for_each_batch(&self, mut take: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        for spool in &self.spools {
            let mut spool = spool.as_ref();
            spool.rewind()?;
            StreamReader::try_new_buffered(spool, None)?.try_for_each(|batch| take(batch?))?;
        }
        Ok(())
    }

    pub fn amount(&self) -> Amount {
        Amount {
            recordings: self.outcomes.len() as u64,
            seconds: self.outcomes.iter().filter_map(|outcome| outcome.seconds).sum(),
            bytes: self.work.recordings.iter().map(|pending| pending.bytes).sum(),
        }
    }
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

/// The checksum of the audio that was decoded, while that is still cached.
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
        // The rows may be of what the file held before it was written to, so a rerun must not know it.
        Ok(crc32) if resolver.stamp(&source.place).ok().map(Hash) != before => Ok(Some(!crc32)),
        crc32 => crc32.map(Some),
    };
    engine.workers().run(read).right_future()
}

fn outcome(pending: &Pending, note: Note, seconds: Option<f64>, rows: Option<u64>) -> Outcome {
    let record = &pending.record;
    let (status, error) = match (record.error.clone().or(note.error), rows) {
        (Some(error), _) => (Status::Failed, Some(error.to_string())),
        (None, Some(0)) if record.audio().is_none() || seconds == Some(0.0) => {
            (Status::Empty, Some("no audio".into()))
        }
        (None, Some(0)) if note.is_silent => (Status::Empty, Some("no speech".into())),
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
        crc32: None,
    }
}
