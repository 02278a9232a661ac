//! Helpers for callers that make requests of a store.

use std::io;
use std::sync::LazyLock;

use itertools::Itertools;
use tokio::runtime::Runtime;

use crate::error::{Error, ErrorKind, Result};

/// Requests have a small runtime of their own. It lets any thread wait for one, and keeps transfers moving while the
/// threads of a query are busy.
static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name("earrow-io")
        .enable_all()
        .build()
});

/// Runs `request`, and blocks until it is done.
pub fn wait<T: Send + 'static>(
    request: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let (reply, result) = std::sync::mpsc::sync_channel(1);
    RUNTIME.as_ref().map_err(Error::internal)?.spawn(async move { reply.send(request.await) });
    result.recv().map_err(|_| Error::internal("a request panicked"))?
}

/// Turns the error for a missing file into `None`.
pub fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Missing => Ok(None),
        result => result.map(Some),
    }
}

/// Makes a `request` for each of `items`, several at a time to hide a store's latency.
pub fn concurrently<T: Sync, R: Send>(
    items: &[T],
    request: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    const THREADS: usize = 16;
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(THREADS).max(1));
        let threads: Vec<_> = shares
            .map(|share| scope.spawn(|| share.iter().map(&request).collect::<Result<Vec<R>>>()))
            .collect();
        let joined = threads
            .into_iter()
            .map(|thread| thread.join().map_err(|_| Error::internal("a request panicked"))?);
        joined.flatten_ok().collect()
    })
}
