//! Helpers for callers that make requests of a store.

use itertools::Itertools;

use crate::error::{Error, ErrorKind, Result};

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
