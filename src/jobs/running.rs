//! A job whose folder is ready: driving its parts from the feed to their commits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use datafusion::common::runtime::SpawnedTask;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::commit::Committer;
use super::done::Done;
use super::feed::Feed;
use super::files::Table;
use super::log::Log;
use super::moves::Moves;
use super::part;
use super::plan::{Query, Shape};
use super::progress::{Progress, Summary};
use super::publish::conclude;
use super::status::Status;
use super::work::{Selection, Work};
use crate::error::{Error, ErrorKind, Result};
use crate::sources::layouts::{Corpus, Shard, Share};

/// The next part starts while one is ending, so that the workers never run dry.
const PARTS_UNDER_WAY: usize = 2;

pub struct Running {
    pub corpus: Corpus,
    pub(super) query: Query,
    pub(super) shape: Arc<Shape>,
    pub(super) data: Table,
    pub(super) selection: Selection,
    pub(super) commit_every: Duration,
    pub(super) committer: Mutex<Committer>,
    pub(super) log: Arc<Mutex<Log>>,
    pub(super) moves: Arc<Mutex<Moves>>,
    pub(super) progress: Arc<Progress>,
}

impl Running {
    /// Does whatever the folder does not hold yet of that `share` of `shards`.
    ///
    /// After an error, or once `stop` is cancelled, the parts under way commit what they have finished.
    pub async fn work(
        self: &Arc<Self>,
        shards: Vec<Arc<dyn Shard>>,
        mut share: Share,
        stop: &CancellationToken,
    ) -> Result<()> {
        match (self.selection.whole, share.index) {
            (false, _) => {}
            (true, 0) => share = Share::ALL,
            (true, _) => return Ok(()),
        }
        let (job, stop) = (Arc::clone(self), stop.child_token());
        blocking(move || job.log.lock().refresh()).await?;
        let works = stream::try_unfold(Feed::new(self, shards.into(), share), |mut feed| {
            blocking(move || Ok(feed.next_part()?.map(|work| (work, feed))))
        });
        let works = works.try_filter(|work| std::future::ready(self.is_needed(work)));

        let oldest = Arc::new(AtomicUsize::new(0));
        let parts = works.take_until(stop.cancelled()).enumerate().map(|(number, work)| {
            let (job, stop, oldest) = (Arc::clone(self), stop.clone(), Arc::clone(&oldest));
            let is_oldest = move || oldest.load(Ordering::SeqCst) == number;
            SpawnedTask::spawn(async move {
                let part = job.run_part(work?, is_oldest, &stop).await;
                part.inspect_err(|_| stop.cancel())
            })
        });
        // In order, so that when a commit says a shard is finished, the parts before it are in.
        let mut parts =
            std::pin::pin!(parts.map(SpawnedTask::join_unwind).buffered(PARTS_UNDER_WAY));
        let mut errors = Vec::new();
        while let Some(part) = parts.next().await {
            let ended = match part.map_err(Error::internal).flatten() {
                Ok(rest) if errors.is_empty() => self.commit(rest).await,
                other => other.map(drop),
            };
            errors.extend(ended.err().inspect(|_| stop.cancel()));
            oldest.fetch_add(usize::from(errors.is_empty()), Ordering::SeqCst);
        }
        let cause =
            errors.into_iter().find_or_first(|error| error.kind() != ErrorKind::Interrupted);
        cause.or(stop.is_cancelled().then(Error::interrupted)).map_or(Ok(()), Err)
    }

    /// Gives what is left to commit. Rows never wait for an older part, but the news that a shard has ended does.
    async fn run_part(
        self: &Arc<Self>,
        mut work: Work,
        is_oldest: impl Fn() -> bool,
        stop: &CancellationToken,
    ) -> Result<Done> {
        let mut done = part::run(self, std::mem::take(&mut work.recordings), stop).await?;
        if !is_oldest() {
            self.commit(std::mem::take(&mut done)).await?;
        }
        done.work = Work { recordings: done.work.recordings, ..work };
        Ok(done)
    }

    /// Finishes what other writers have left undone.
    pub fn finish(&self) -> Result<()> {
        let job_id = self.job_id();
        conclude(&mut self.log.lock(), &job_id)
    }

    /// The shards that may have something left to do. A limit counts the others too.
    pub fn shards_to_do(&self) -> Vec<Arc<dyn Shard>> {
        let (log, selection) = (self.log.lock(), self.selection);
        let is_left = |shard: &&Arc<dyn Shard>| {
            let stamp = shard.stamp().filter(|_| !self.shape.has_sides);
            selection.limit.is_some()
                || selection.count_if_finished(&log, shard.name(), stamp).is_none()
        };
        self.corpus.shards().filter(is_left).cloned().collect()
    }

    pub fn is_one_part(&self) -> bool {
        self.selection.whole
    }

    pub fn job_id(&self) -> String {
        self.committer.lock().job_id.clone()
    }

    pub fn recordings_done(&self) -> u64 {
        self.progress.update().done.recordings
    }

    pub fn summary(&self) -> Summary {
        Summary::new(&self.log.lock(), &self.progress)
    }

    /// A recipe over the whole corpus is fed everything, and runs only if something is different.
    fn is_needed(&self, work: &Work) -> bool {
        if !self.selection.whole {
            return true;
        }
        let covered = self.log.lock().covered.values().map(|keys| keys.len()).sum::<usize>();
        let leaves_some_out =
            covered > work.recordings.iter().filter(|pending| pending.replaces.is_some()).count();
        let has_changed = !work.recordings.iter().all(|pending| pending.is_settled);
        if leaves_some_out && self.selection.limit.is_some() {
            if has_changed {
                tracing::warn!(
                    "the job has rows of recordings beyond --limit, so it is left as it is; run it without the limit, or with --overwrite"
                );
            }
            return false;
        }
        !work.recordings.is_empty() && (has_changed || leaves_some_out)
    }

    pub(super) async fn commit(self: &Arc<Self>, done: Done) -> Result<()> {
        if done.work.is_empty() {
            return Ok(());
        }
        let job = Arc::clone(self);
        blocking(move || {
            job.committer.lock().commit(&mut job.log.lock(), &done)?;
            warn_of_failures(&done);
            let mut tally = job.progress.update();
            tally.done += done.amount();
            tally.seconds_heard -= done.seconds_heard;
            Ok(())
        })
        .await
    }
}

fn warn_of_failures(done: &Done) {
    const SHOWN: usize = 5;
    let failures =
        done.outcomes.iter().filter(|outcome| outcome.status == Status::Failed).collect_vec();
    for outcome in failures.iter().take(SHOWN) {
        let name = if outcome.key.is_empty() { "a shard" } else { &outcome.key };
        tracing::warn!("{name} failed: {}", outcome.error.as_deref().unwrap_or_default());
    }
    if failures.len() > SHOWN {
        tracing::warn!("{} more failed", failures.len() - SHOWN);
    }
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    SpawnedTask::spawn_blocking(work).join_unwind().await.map_err(Error::internal)?
}
