//! Running the recipe over one part's recordings, and finding out what became of each.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufWriter, Seek};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use futures::future::try_join_all;
use futures::{FutureExt, TryStreamExt};
use itertools::Itertools;
use parking_lot::Mutex;

use super::feed::{Pending, Work};
use super::files::scratch_file;
use super::plan::{Query, Shape};
use super::progress::Progress;
use super::status::{Outcome, Status};
use crate::error::{Error, ErrorKind, Result};
use crate::query::{Event, Observer, probe};
use crate::sources::record::{Record, Value};
use crate::sources::reference::{AudioRef, Source, Stretch};

/// A part that has run and is not committed yet.
pub struct Done {
    pub work: Work,
    /// One for each of `work`'s recordings.
    pub outcomes: Vec<Outcome>,
    pub seconds_heard: f64,
    /// The query's rows, those of failed recordings among them, as Arrow streams.
    spools: Vec<File>,
}

impl Done {
    pub fn for_each_batch(&self, mut take: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        for mut spool in &self.spools {
            spool.rewind()?;
            StreamReader::try_new_buffered(spool, None)?.try_for_each(|batch| take(batch?))?;
        }
        Ok(())
    }
}

pub async fn run(
    query: &Query,
    shape: &Shape,
    work: Work,
    progress: &Arc<Progress>,
) -> Result<Done> {
    let is_whole = shape.combines.is_some();
    // A recipe over the whole corpus sees what `read_audio` would give it.
    let takes_part =
        |record: &&Record| if is_whole { !record.key.is_empty() } else { record.error.is_none() };
    let records: Vec<Record> =
        work.recordings.iter().map(|pending| &pending.record).filter(takes_part).cloned().collect();
    let notes = Arc::new(Notes::new(&records, progress));

    // An error that no function could put down to a recording, such as a failed cast, is traced by halving.
    let (mut spools, mut ranges): (Vec<File>, Vec<Range<usize>>) = Default::default();
    ranges.extend(Some(0..records.len()).filter(|all| !all.is_empty()));
    while let Some(range) = ranges.pop() {
        match spool(query, shape, &records[range.clone()], &notes).await {
            Ok(spool) => spools.push(spool),
            Err(error) if is_whole || error.kind() != ErrorKind::Data => return Err(error),
            Err(error) if range.len() == 1 => {
                notes.state.lock().recordings[range.start].fail(&error)
            }
            Err(_) => {
                let middle = range.start.midpoint(range.end);
                ranges.extend([middle..range.end, range.start..middle]);
            }
        }
    }

    let lengths =
        try_join_all(work.recordings.iter().map(|pending| length(query, &pending.record))).await?;
    records.iter().filter_map(Record::audio).for_each(|audio| query.engine.resolver.release(audio));

    let state = std::mem::take(&mut *notes.state.lock());
    let mut done = Done { work, outcomes: Vec::new(), seconds_heard: state.seconds_heard, spools };
    let mut notes: HashMap<(&str, &str), Note> =
        records.iter().map(|record| (&*record.shard, &*record.key)).zip(state.recordings).collect();
    let mut counts: HashMap<(String, String), u64> = HashMap::new();
    if let Some(origin) = shape.origin {
        done.for_each_batch(|batch| {
            let runs = origin.of(&batch).dedup_with_count();
            runs.for_each(|(count, (shard, key))| {
                *counts.entry((shard.into(), key.into())).or_default() += count as u64
            });
            Ok(())
        })?;
    }
    let outcomes = done.work.recordings.iter().zip(lengths).map(|(pending, seconds)| {
        let Record { shard, key, .. } = &pending.record;
        let rows = shape
            .origin
            .map(|_| counts.get(&(shard.to_string(), key.clone())).copied().unwrap_or(0));
        outcome(pending, notes.remove(&(shard, key)).unwrap_or_default(), seconds, rows)
    });
    done.outcomes = outcomes.collect();
    Ok(done)
}

/// Runs the query over `records`, into a temporary file.
async fn spool(
    query: &Query,
    shape: &Shape,
    records: &[Record],
    notes: &Arc<Notes>,
) -> Result<File> {
    let mut batches = query.execute(records, Arc::clone(notes) as _).await?;
    let mut spool = StreamWriter::try_new(BufWriter::new(scratch_file()?), &shape.schema)?;
    while let Some(batch) = batches.try_next().await? {
        let columns = batch
            .columns()
            .iter()
            .zip(shape.schema.fields())
            .map(|(column, field)| arrow::compute::cast(column, field.data_type()));
        spool.write(&RecordBatch::try_new(Arc::clone(&shape.schema), columns.try_collect()?)?)?;
    }
    Ok(spool.into_inner()?.into_inner().map_err(std::io::IntoInnerError::into_error)?)
}

/// A recording's length in seconds, if it has audio that can be read.
fn length(query: &Query, record: &Record) -> impl Future<Output = Result<Option<f64>>> + use<> {
    let Some(audio) = record.audio() else { return std::future::ready(Ok(None)).left_future() };
    let stretch = audio.stretch;
    let seconds = probe(&query.engine, audio).map(move |info| match info {
        Err(error) if error.kind() == ErrorKind::Data => Ok(None),
        info => Ok(Some(stretch.seconds(info?.seconds()))),
    });
    seconds.right_future()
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
    }
}

/// Takes down what the query's functions report about each recording.
#[derive(Debug)]
struct Notes {
    /// The recordings that have audio in each source.
    by_source: HashMap<Arc<Source>, Vec<(usize, Stretch)>>,
    by_key: HashMap<(Arc<str>, String), usize>,
    state: Mutex<NotesState>,
    progress: Arc<Progress>,
}

#[derive(Debug, Default)]
struct NotesState {
    recordings: Vec<Note>,
    seconds_heard: f64,
}

#[derive(Clone, Debug, Default)]
struct Note {
    error: Option<Error>,
    is_silent: bool,
}

impl Note {
    /// The first error is the cause; later ones follow from it.
    fn fail(&mut self, error: &Error) {
        self.error.get_or_insert_with(|| error.clone());
    }
}

impl Notes {
    fn new(records: &[Record], progress: &Arc<Progress>) -> Self {
        let audios = records.iter().enumerate().flat_map(|(index, record)| {
            record.values.iter().filter_map(move |(_, value)| match value {
                Value::Audio(audio) => Some((Arc::clone(&audio.source), (index, audio.stretch))),
                _ => None,
            })
        });
        let state =
            NotesState { recordings: vec![Note::default(); records.len()], seconds_heard: 0.0 };
        Self {
            by_source: audios.into_group_map(),
            by_key: records
                .iter()
                .map(|record| (Arc::clone(&record.shard), record.key.clone()))
                .zip(0..)
                .collect(),
            state: Mutex::new(state),
            progress: Arc::clone(progress),
        }
    }
}

impl Observer for Notes {
    fn observe(&self, audio: &AudioRef, event: Event<'_>) -> bool {
        let sharers = self.by_source.get(&audio.source).into_iter().flatten();
        let owners: Vec<usize> = sharers
            .filter(|(_, stretch)| stretch.contains(&audio.stretch))
            .map(|&(index, _)| index)
            .collect();
        let mut state = self.state.lock();
        match event {
            Event::Failed(error) => {
                owners.iter().for_each(|&index| state.recordings[index].fail(error))
            }
            Event::NoSpeech => {
                owners.iter().for_each(|&index| state.recordings[index].is_silent = true)
            }
            Event::Heard { seconds } => {
                state.seconds_heard += seconds;
                self.progress.update().seconds_heard += seconds;
            }
        }
        !owners.is_empty()
    }

    fn fail(&self, shard: &str, key: &str, error: &Error) -> bool {
        let index = self.by_key.get(&(shard.into(), key.into()));
        index.inspect(|&&index| self.state.lock().recordings[index].fail(error)).is_some()
    }
}
