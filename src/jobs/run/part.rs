//! Running the recipe over one part's recordings, and handing over those that are finished.
//!
//! Most recipes give their rows in the order of the recordings. Then a row shows that all earlier
//! recordings are finished, and those can be committed while the query goes on.

use std::fs::File;
use std::io::BufWriter;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::Schema;
use arrow::ipc::writer::StreamWriter;
use futures::TryStreamExt;
use itertools::Itertools;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::observations::Observations;
use super::running::RunningJob;
use super::saved::SavedResult;
use super::work::Pending;
use super::{outcomes, roots};
use crate::error::{Error, ErrorKind, Result};
use crate::jobs::log::{Results, SRC_KEY};
use crate::jobs::scratch::{scratch_file, unwritable};
use crate::jobs::task::blocking;
use crate::secrets::redact;
use crate::sources::record::{AUDIO, Record};
use crate::sources::texts::map_texts;

/// How soon a commit that is due, and has nothing in it, is tried again.
const SOON: Duration = Duration::from_millis(50);

/// The longest time between two savings of an unfinished recording's results.
const SAVE_EVERY: Duration = Duration::from_secs(60);

/// Runs the recipe on `recordings`, commits at the job's interval, and gives the results not yet
/// committed. After an error, or once `stop` is cancelled, what is finished is committed before this
/// fails.
pub async fn run(
    job: &Arc<RunningJob>,
    recordings: Vec<Pending>,
    stop: &CancellationToken,
) -> Result<Results> {
    let saved = saved_results(job, &recordings).await?;
    let mut part = PartRun {
        observations: Arc::new(Observations::new(
            &recordings,
            saved,
            job.scope.whole,
            &job.progress,
        )),
        due: Instant::now() + job.commit_every,
        save_due: Instant::now() + job.commit_every.min(SAVE_EVERY),
        job,
        recordings,
        taken: 0,
        finished: 0,
        spools: Vec::new(),
        open: None,
    };
    match part.run_all(stop).await {
        Ok(()) => part.take_results().await,
        Err(error) => match part.commit().await.and(part.save().await) {
            Err(lost) if error.kind() == ErrorKind::Interrupted => Err(lost),
            _ => Err(error),
        },
    }
}

/// What earlier runs saved of `recordings`.
async fn saved_results(job: &Arc<RunningJob>, recordings: &[Pending]) -> Result<Vec<SavedResult>> {
    if job.saved.is_empty() {
        return Ok(Vec::new());
    }
    let (job, names) = (Arc::clone(job), recordings.iter().map(name).collect_vec());
    blocking(move || {
        names.iter().map(|(shard, key)| job.saved.read(shard, key)).flatten_ok().collect()
    })
    .await
}

fn name(Pending { record, .. }: &Pending) -> (Arc<str>, String) {
    (Arc::clone(&record.shard), record.key.clone())
}

/// A commit can meet a damaged file of an earlier part, for which no recording must be blamed.
fn of_no_recording(error: Error) -> Error {
    if error.kind() == ErrorKind::Data { error.with_kind(ErrorKind::Io) } else { error }
}

struct PartRun<'a> {
    job: &'a Arc<RunningJob>,
    recordings: Vec<Pending>,
    observations: Arc<Observations>,
    /// How many of the recordings have been taken over, and how many have all their rows spooled.
    taken: usize,
    finished: usize,
    /// The closed spools, each with the position of the first recording that it has no rows of.
    spools: Vec<(Arc<File>, usize)>,
    open: Option<StreamWriter<BufWriter<File>>>,
    /// When the next commit is due, and when the results of unfinished recordings are next saved.
    due: Instant,
    save_due: Instant,
}

impl PartRun<'_> {
    /// Runs the recipe on all recordings. An error that no function could attribute to one, such as a
    /// failed cast, is traced by halving.
    async fn run_all(&mut self, stop: &CancellationToken) -> Result<()> {
        let mut ranges = Vec::from([0..self.recordings.len(); 1]);
        while let Some(range) = ranges.pop() {
            let Err(error) = self.run_range(range.clone(), stop).await else { continue };
            if self.job.analysis.combines.is_some() || error.kind() != ErrorKind::Data {
                return Err(error);
            }
            // The rows of this attempt go, but for those that are committed.
            let left = range.start.max(self.taken)..range.end;
            (self.open, self.finished) = (None, left.start);
            self.spools.retain(|&(_, end)| end <= range.start);
            if left.len() == 1 {
                self.observations.fail_at(left.start, &error);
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
        let is_whole = self.job.analysis.combines.is_some();
        let takes_part = |record: &&Record| {
            if is_whole { !record.key.is_empty() } else { record.error.is_none() }
        };
        let records = self.recordings[range.clone()].iter().map(|pending| &pending.record);
        let records = records.filter(takes_part).cloned().collect_vec();
        if !records.is_empty() {
            let (mut batches, is_in_order) =
                self.job.query.execute(&records, Arc::clone(&self.observations) as _).await?;
            loop {
                tokio::select! {
                    biased;
                    () = stop.cancelled() => return Err(Error::interrupted()),
                    () = sleep_until(self.due) => self.commit().await.map_err(of_no_recording)?,
                    () = sleep_until(self.save_due) => self.save().await?,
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

    /// Adds `batch` to the open spool, in the form in which it will be stored.
    fn spool(&mut self, batch: &RecordBatch, is_in_order: bool) -> Result<()> {
        let analysis = &self.job.analysis;
        let mut columns = stored_columns(batch, &analysis.schema)?;
        let names = analysis.origin.iter().flat_map(|origin| origin.of(&columns));
        let positions =
            names.map(|(shard, key)| self.observations.position(shard, key)).collect_vec();
        let records = positions.iter().map(|&at| Some(&self.recordings[at?].record)).collect_vec();
        self.add_roots(&mut columns, &records)?;
        if let Some(carried) = &analysis.carried {
            columns.extend(carried.columns(&records)?);
        }
        let batch = RecordBatch::try_new(Arc::clone(&analysis.schema), columns)?;
        for (row, error) in self.job.data.unfit_partitions(&batch) {
            let at = positions.get(row).copied().flatten();
            self.observations.fail_at(at.ok_or_else(|| error.clone())?, &error);
        }
        let mut reached = self.finished;
        for (row, at) in positions.iter().enumerate().filter(|_| is_in_order) {
            let disorder = || Error::internal(format!("row {row} of a batch is out of order"));
            reached = at.filter(|&at| at >= reached).ok_or_else(disorder)?;
        }
        // A spool that a write has failed on is dropped, and with it the recordings that it had rows of.
        let written = self.write(&batch);
        self.finished = if written.is_ok() { reached } else { self.taken };
        written
    }

    /// Fills in the [`roots`] columns of a second pass. `records` has the recording of each row.
    fn add_roots(&self, columns: &mut Vec<ArrayRef>, records: &[Option<&Record>]) -> Result<()> {
        let analysis = &self.job.analysis;
        if analysis.roots == [None; 4] {
            return Ok(());
        }
        let audio = analysis.schema.index_of(AUDIO).ok().map(|at| &columns[at]);
        for (at, root) in analysis.roots.iter().zip(roots::columns(audio, records)?) {
            match at.map(|at| columns.get_mut(at)) {
                Some(Some(passed_on)) => *passed_on = root,
                Some(None) => columns.push(root),
                None => {}
            }
        }
        Ok(())
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut open = match self.open.take() {
            Some(open) => open,
            None => StreamWriter::try_new_buffered(scratch_file()?, batch.schema_ref())?,
        };
        open.write(batch).map_err(unwritable)?;
        self.open = Some(open);
        Ok(())
    }

    /// Closes the open spool. `end` is the position of the first recording that the spool has no rows of.
    fn close_spool(&mut self, end: usize) -> Result<()> {
        let Some(open) = self.open.take() else { return Ok(()) };
        let file = open.into_inner().map_err(unwritable);
        let file = file.and_then(|file| file.into_inner().map_err(unwritable));
        self.spools.push((Arc::new(file.inspect_err(|_| self.finished = self.taken)?), end));
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        if self.finished == self.taken {
            self.due = Instant::now() + SOON;
            return Ok(());
        }
        let done = self.take_results().await?;
        self.job.commit(done).await?;
        self.due = Instant::now() + self.job.commit_every;
        Ok(())
    }

    /// Saves the models' results for the long recordings that are not committed.
    async fn save(&mut self) -> Result<()> {
        let unsaved = self.observations.take_unsaved().into_iter();
        let unsaved =
            unsaved.map(|(at, results)| (name(&self.recordings[at]), results)).collect_vec();
        if !unsaved.is_empty() {
            let job = Arc::clone(self.job);
            let write = move |((shard, key), results): ((Arc<str>, String), _)| {
                job.saved.write(&shard, &key, results)
            };
            blocking(move || unsaved.into_iter().try_for_each(write)).await?;
        }
        self.save_due = Instant::now() + self.job.commit_every.clamp(SOON, SAVE_EVERY);
        Ok(())
    }

    async fn take_results(&mut self) -> Result<Results> {
        self.close_spool(self.finished + 1)?;
        let range = self.taken..self.finished;
        let spools = self.spools.iter().map(|(file, _)| Arc::clone(file)).collect();
        self.spools.retain(|&(_, end)| end > range.end);
        self.taken = range.end;

        let (engine, recordings) = (&self.job.query.engine, &self.recordings[range.clone()]);
        let observations = range.clone().map(|at| self.observations.take(at)).collect();
        let done =
            outcomes::results(recordings, observations, spools, &self.job.analysis, engine).await;
        let next = self.recordings.get(range.end).and_then(|next| next.record.audio());
        let audios = recordings.iter().filter_map(|pending| pending.record.audio());
        audios
            .filter(|audio| next.is_none_or(|next| next.source != audio.source))
            .for_each(|audio| engine.resolver.release(audio));
        done
    }
}

/// The columns of `batch` in the types of `schema`, with no credentials in their URLs.
fn stored_columns(batch: &RecordBatch, schema: &Schema) -> Result<Vec<ArrayRef>> {
    let columns = batch.columns().iter().zip(schema.fields()).map(|(column, field)| {
        let column = cast(column, field.data_type())?;
        match field.name().as_str() {
            SRC_KEY => Ok(column),
            name => map_texts(name, &column, |_, text| redact(text)),
        }
    });
    columns.collect()
}
