//! Blocking work in async code.

use datafusion::common::runtime::SpawnedTask;

use crate::error::{Error, Result};

/// Runs `work` on a thread that may block. A panic in it is passed on to the caller.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    SpawnedTask::spawn_blocking(work).join_unwind().await.map_err(Error::internal)?
}
