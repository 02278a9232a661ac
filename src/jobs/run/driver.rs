//! Driving a job's parts from the feed to their commits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::runtime::SpawnedTask;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use tokio_util::sync::CancellationToken;

use super::feed::Feed;
use super::part;
use super::running::RunningJob;
use super::work::Work;
use crate::error::{Error, ErrorKind, Result};
use crate::jobs::log::Results;
use crate::jobs::task::blocking;
use crate::sources::layouts::{Shard, Share};

/// The next part starts while one is ending, so that the workers never run dry.
const PARTS_UNDER_WAY: usize = 2;

impl RunningJob {
    /// Does whatever the folder does not hold yet of that `share` of `shards`.
    ///
    /// After an error, or once `stop` is cancelled, the parts under way commit what they have finished.
    pub async fn work(
        self: &Arc<Self>,
        shards: Vec<Arc<dyn Shard>>,
        mut share: Share,
        stop: &CancellationToken,
    ) -> Result<()> {
        match (self.scope.whole, share.index) {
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

    /// Runs one part, and gives what is left to commit. Rows never wait for an older part, but the news
    /// that a shard has ended does.
    async fn run_part(
        self: &Arc<Self>,
        work: Work,
        is_oldest: impl Fn() -> bool,
        stop: &CancellationToken,
    ) -> Result<Results> {
        let mut done = part::run(self, work.recordings, stop).await?;
        if !is_oldest() {
            self.commit(std::mem::take(&mut done)).await?;
        }
        Ok(Results { updates: work.updates, ..done })
    }

    /// Whether `work` must be run. A recipe that combines recordings is given all, and runs only if any
    /// has changed.
    fn is_needed(&self, work: &Work) -> bool {
        if !self.scope.whole {
            return true;
        }
        let covered = self.log.lock().covered.values().map(|keys| keys.len()).sum::<usize>();
        let leaves_some_out =
            covered > work.recordings.iter().filter(|pending| pending.replaces.is_some()).count();
        let has_changed = !work.recordings.iter().all(|pending| pending.is_up_to_date);
        if leaves_some_out && self.scope.limit.is_some() {
            if has_changed {
                tracing::warn!(
                    "the job has rows of recordings beyond --limit, so it is left as it is; run it without the limit, or with --overwrite"
                );
            }
            return false;
        }
        !work.recordings.is_empty() && (has_changed || leaves_some_out)
    }
}
