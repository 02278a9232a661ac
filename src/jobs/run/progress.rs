//! How far a job has come, for whoever watches it.

use std::time::{Duration, Instant};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::jobs::log::{Action, InputAmount, Log, Status};

/// A run's progress, shared between the job and whoever watches it.
#[derive(Debug, Default)]
pub struct ProgressTracker(Mutex<Option<ProgressSnapshot>>);

/// What this run has done.
#[derive(Clone, Debug)]
pub struct ProgressSnapshot {
    started: Instant,
    /// The input that this run has committed.
    pub done: InputAmount,
    /// The seconds of audio that a model has processed, in parts that are not committed yet.
    pub(super) seconds_heard: f64,
    /// The input that no earlier run has covered, if its size is known.
    pub(super) bytes_to_do: Option<u64>,
}

impl ProgressTracker {
    /// The progress so far, or `None` until the work has begun.
    pub fn snapshot(&self) -> Option<ProgressSnapshot> {
        self.0.lock().clone()
    }

    /// Locks the figures. The first call marks the beginning of the work.
    pub fn update(&self) -> MappedMutexGuard<'_, ProgressSnapshot> {
        let begin = || ProgressSnapshot {
            started: Instant::now(),
            done: InputAmount::default(),
            seconds_heard: 0.0,
            bytes_to_do: None,
        };
        MutexGuard::map(self.0.lock(), |snapshot| snapshot.get_or_insert_with(begin))
    }
}

impl ProgressSnapshot {
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn audio_seconds(&self) -> f64 {
        self.done.seconds + self.seconds_heard.max(0.0)
    }

    /// The time to the end, estimated from bytes, since the length of audio that has not been opened is
    /// unknown.
    pub fn time_left(&self) -> Option<Duration> {
        let done = self.done.bytes as f64 * self.audio_seconds() / self.done.seconds;
        let left = (self.bytes_to_do? as f64 - done).max(0.0);
        Duration::try_from_secs_f64(self.elapsed().as_secs_f64() * left / done).ok()
    }
}

/// What a job's folder holds: its recordings by status, and its rows.
pub struct FolderTotals {
    pub ok: u64,
    pub empty: u64,
    pub failed: u64,
    pub rows: u64,
    /// Whether any correction is in force.
    pub has_corrections: bool,
}

impl FolderTotals {
    pub(super) fn of(log: &Log) -> Self {
        let recordings = || log.covered.values().flat_map(|shard| shard.values());
        let count = |status| {
            recordings().filter(|covered| covered.coverage.status == status).count() as u64
        };
        Self {
            has_corrections: log
                .history
                .in_force()
                .any(|(_, change, _)| matches!(change.action, Action::Correct { .. })),
            ok: count(Status::Ok),
            empty: count(Status::Empty),
            failed: count(Status::Failed),
            rows: log.parts.values().flat_map(|part| &part.files.data).map(|file| file.rows).sum(),
        }
    }
}
