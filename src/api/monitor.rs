//! Watching an operation, and stopping it.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanCount, HumanDuration};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};

/// A handle on one running operation at a time. Give a clone to the task or thread that watches it.
#[derive(Clone, Default)]
pub struct Monitor {
    stop: CancellationToken,
    source: Arc<Mutex<Option<ProgressSource>>>,
}

type ProgressSource = Box<dyn Fn() -> Option<Progress> + Send>;

/// How far an operation has come. It displays as one line for a person.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress {
    /// The work of a job in this run.
    #[non_exhaustive]
    Job {
        /// The recordings that are committed.
        recordings: u64,
        /// The audio that has been processed, committed or not.
        audio_seconds: f64,
        /// The time since the work began.
        elapsed: Duration,
        /// An estimate of the time to the end, if the size of the input is known.
        left: Option<Duration>,
    },
    /// The writing of an export's rows, or the transcribing of a relabelling's.
    #[non_exhaustive]
    Export {
        /// The rows that are written, by this run or an earlier one.
        rows: u64,
        /// The rows of the whole export.
        total: u64,
        /// An estimate of the time to the end.
        left: Duration,
    },
    /// The sending of an export to the Hugging Face Hub.
    #[non_exhaustive]
    Upload {
        /// The bytes that are sent, by this run or an earlier one.
        bytes: u64,
        /// The bytes of the whole export.
        total: u64,
    },
}

impl Monitor {
    /// Cancelling this token stops the operation, which then fails with
    /// [`ErrorKind::Interrupted`](crate::ErrorKind::Interrupted). A job first commits the
    /// recordings that are finished.
    pub fn stop_token(&self) -> &CancellationToken {
        &self.stop
    }

    /// The operation's progress, or `None` before its work begins and after it ends.
    pub fn progress(&self) -> Option<Progress> {
        self.source.lock().as_ref()?()
    }

    pub(super) fn follow(&self, source: impl Fn() -> Option<Progress> + Send + 'static) {
        *self.source.lock() = Some(Box::new(source));
    }

    /// A callback that takes the rows that are done and their total, and fails once the operation is stopped.
    pub(super) fn row_counter(&self) -> impl FnMut(u64, u64) -> Result<()> + use<> {
        let (monitor, mut first_call) = (self.clone(), None);
        move |rows, total| {
            if monitor.stop.is_cancelled() {
                return Err(Error::interrupted());
            }
            let (started, before) = *first_call.get_or_insert((Instant::now(), rows));
            let left = started
                .elapsed()
                .mul_f64(total.saturating_sub(rows) as f64 / (rows - before).max(1) as f64);
            monitor.follow(move || Some(Progress::Export { rows, total, left }));
            Ok(())
        }
    }

    /// A callback that takes the bytes that are uploaded and their total.
    pub(super) fn byte_counter(&self) -> impl Fn(u64, u64) + Clone + use<> {
        let monitor = self.clone();
        move |bytes, total| monitor.follow(move || Some(Progress::Upload { bytes, total }))
    }

    pub(super) fn end_progress(&self) {
        *self.source.lock() = None;
    }

    /// Runs `work`, and drops it if the operation is stopped.
    pub(super) async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.stop.run_until_cancelled(work).await.unwrap_or_else(|| Err(Error::interrupted()))
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let left = match *self {
            Self::Job { recordings, audio_seconds, elapsed, left } => {
                let audio = match audio_seconds < 3600.0 {
                    true => format!("{:.1} min", audio_seconds / 60.0),
                    false => format!("{:.2} h", audio_seconds / 3600.0),
                };
                let (count, speed) =
                    (HumanCount(recordings), audio_seconds / elapsed.as_secs_f64());
                write!(f, "{count} recordings, {audio} of audio, {speed:.1}× real time")?;
                left
            }
            Self::Export { rows, total, left } => {
                write!(f, "{} of {} rows", HumanCount(rows), HumanCount(total))?;
                Some(left)
            }
            Self::Upload { bytes, total } => {
                write!(f, "{} of {} uploaded", HumanBytes(bytes), HumanBytes(total))?;
                None
            }
        };
        left.map_or(Ok(()), |left| write!(f, ", {} left", HumanDuration(left)))
    }
}
