//! Running the recipe over one part's recordings, and handing over those that are finished.
//!
//! Most recipes give their rows in the order of the recordings. Then a row shows that all earlier
//! recordings are finished, and those can be committed while the query goes on.

use std::fs::File;
use std::io::BufWriter;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::ipc::writer::StreamWriter;
use futures::TryStreamExt;
use itertools::Itertools;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::done::Done;
use super::files::scratch_file;
use super::notes::Notes;
use super::plan::SRC_KEY;
use super::roots;
use super::running::Running;
use super::work::Pending;
use crate::error::{Error, ErrorKind, Result};
use crate::secrets::redact;
use crate::sources::record::Record;
use crate::sources::texts::map_texts;

/// How soon a commit that is due, and has nothing in it, is tried again.
const SOON: Duration = Duration::from_millis(50);

/// Commits on the way as often as `job` says, and gives the rest. After an error, or once `stop` is
/// cancelled, what is finished is committed before this fails.
pub async fn run(
    job: &Arc<Running>,
    recordings: Vec<Pending>,
    stop: &CancellationToken,
) -> Result<Done> {
    let mut part = Part {
        notes: Arc::new(Notes::new(&recordings, job.is_one_part(), &job.progress)),
        due: Instant::now() + job.commit_every,
        job,
        recordings,
        handed: 0,
        finished: 0,
        spools: Vec::new(),
        open: None,
    };
    match part.run_all(stop).await {
        Ok(()) => part.hand_over().await,
        Err(error) => match part.commit().await {
            Err(lost) if error.kind() == ErrorKind::Interrupted => Err(lost),
            _ => Err(error),
        },
    }
}

/// A commit can meet a damaged file of an earlier part, for which no recording must be blamed.
fn of_no_recording(error: Error) -> Error {
    if error.kind() == ErrorKind::Data { error.with_kind(ErrorKind::Io) } else { error }
}

struct Part<'a> {
    job: &'a Arc<Running>,
    recordings: Vec<Pending>,
    notes: Arc<Notes>,
    /// How many of the recordings have been handed over, and how many have all their rows spooled.
    handed: usize,
    finished: usize,
    /// Each with the position of the first recording that it has no rows of.
    spools: Vec<(Arc<File>, usize)>,
    open: Option<StreamWriter<BufWriter<File>>>,
    due: Instant,
}

impl Part<'_> {
    /// An error that no function could put down to a recording, such as a failed cast, is traced by halving.
    async fn run_all(&mut self, stop: &CancellationToken) -> Result<()> {
        let mut ranges = Vec::from([0..self.recordings.len(); 1]);
        while let Some(range) = ranges.pop() {
            let Err(error) = self.run_range(range.clone(), stop).await else { continue };
            if self.job.shape.combines.is_some() || error.kind() != ErrorKind::Data {
                return Err(error);
            }
            // The rows of this attempt go, but for those that are committed.
            let left = range.start.max(self.handed)..range.end;
            (self.open, self.finished) = (None, left.start);
            self.spools.retain(|&(_, end)| end <= range.start);
            if left.len() == 1 {
                self.notes.fail_at(left.start, &error);
                self.finished = left.end;
            } else {
                let middle = left.start.midpoint(left.end);
                ranges.extend([middle..left.end, left.start..middle]);
            }
        }
        Ok(())
    }

    async fn run_range(&mut self, range: Range<usize>, stop: &CancellationToken) -> Result<()> {
        // A recipe over the whole corpus sees what `read_audio` would give it.
        let is_whole = self.job.shape.combines.is_some();
        let takes_part = |record: &&Record| {
            if is_whole { !record.key.is_empty() } else { record.error.is_none() }
        };
        let records = self.recordings[range.clone()].iter().map(|pending| &pending.record);
        let records = records.filter(takes_part).cloned().collect_vec();
        if !records.is_empty() {
            let (mut batches, is_in_order) =
                self.job.query.execute(&records, Arc::clone(&self.notes) as _).await?;
            loop {
                tokio::select! {
                    biased;
                    () = stop.cancelled() => return Err(Error::interrupted()),
                    () = sleep_until(self.due) => self.commit().await.map_err(of_no_recording)?,
                    batch = batches.try_next() => match batch? {
                        Some(batch) => self.spool(&batch, is_in_order && !is_whole)?,
                        None => break,
                    },
                }
            }
        }
        self.close_spool(range.end)?;
        self.finished = range.end;
        Ok(())
    }

    fn spool(&mut self, batch: &RecordBatch, is_in_order: bool) -> Result<()> {
        let schema = &self.job.shape.schema;
        let columns = batch.columns().iter().zip(schema.fields());
        let columns =
            columns.map(|(column, field)| arrow::compute::cast(column, field.data_type()));
        let mut columns: Vec<_> = columns.try_collect()?;
        for (column, field) in
            columns.iter_mut().zip(schema.fields()).filter(|(_, field)| field.name() != SRC_KEY)
        {
            *column = map_texts(field.name(), column, |_, text| redact(text))?;
        }
        let own = RecordBatch::try_new(
            schema.project(&Vec::from_iter(0..columns.len()))?.into(),
            columns.clone(),
        )?;
        let names = self.job.shape.origin.iter().flat_map(|origin| origin.of(&own));
        let positions = names.map(|(shard, key)| self.notes.position(shard, key)).collect_vec();
        if self.job.shape.roots != [None; 4] {
            let records = positions.iter().map(|&at| Some(&self.recordings[at?].record));
            for (at, root) in
                self.job.shape.roots.iter().zip(roots::columns(&own, &records.collect_vec())?)
            {
                match at.map(|at| columns.get_mut(at)) {
                    Some(Some(passed_on)) => *passed_on = root,
                    Some(None) => columns.push(root),
                    None => {}
                }
            }
        }
        let batch = RecordBatch::try_new(Arc::clone(schema), columns)?;
        for (row, error) in self.job.data.misfits(&batch) {
            let at = positions.get(row).copied().flatten();
            self.notes.fail_at(at.ok_or_else(|| error.clone())?, &error);
        }
        let mut reached = self.finished;
        if let Some(origin) = self.job.shape.origin.filter(|_| is_in_order) {
            for (shard, key) in origin.of(&batch).dedup() {
                let at = self.notes.position(shard, key).filter(|&at| at >= reached);
                reached =
                    at.ok_or_else(|| Error::internal(format!("a row of {key} is out of order")))?;
            }
        }
        // A spool that a write has failed on is dropped, and with it the recordings that it had rows of.
        let written = self.write(&batch);
        self.finished = if written.is_ok() { reached } else { self.handed };
        written
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut open = match self.open.take() {
            Some(open) => open,
            None => StreamWriter::try_new_buffered(scratch_file()?, batch.schema_ref())?,
        };
        open.write(batch).map_err(super::files::unwritable)?;
        self.open = Some(open);
        Ok(())
    }

    /// `end` is the position of the first recording that the spool has no rows of.
    fn close_spool(&mut self, end: usize) -> Result<()> {
        let Some(open) = self.open.take() else { return Ok(()) };
        let file = open.into_inner().map_err(super::files::unwritable);
        let file = file.and_then(|file| file.into_inner().map_err(super::files::unwritable));
        self.spools.push((Arc::new(file.inspect_err(|_| self.finished = self.handed)?), end));
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        if self.finished == self.handed {
            self.due = Instant::now() + SOON;
            return Ok(());
        }
        let done = self.hand_over().await?;
        self.job.commit(done).await?;
        self.due = Instant::now() + self.job.commit_every;
        Ok(())
    }

    async fn hand_over(&mut self) -> Result<Done> {
        self.close_spool(self.finished + 1)?;
        let range = self.handed..self.finished;
        let spools = self.spools.iter().map(|(file, _)| Arc::clone(file)).collect();
        self.spools.retain(|&(_, end)| end > range.end);
        self.handed = range.end;

        let (engine, recordings) = (&self.job.query.engine, &self.recordings[range.clone()]);
        let notes = range.clone().map(|at| self.notes.take(at)).collect();
        let done = Done::new(recordings.into(), notes, spools, (&self.job.shape, engine)).await;
        let next = self.recordings.get(range.end).and_then(|next| next.record.audio());
        let audios = recordings.iter().filter_map(|pending| pending.record.audio());
        audios
            .filter(|audio| next.is_none_or(|next| next.source != audio.source))
            .for_each(|audio| engine.resolver.release(audio));
        done
    }
}
