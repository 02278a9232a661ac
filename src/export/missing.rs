//! Finding all the audio that is gone, before an export writes anything.

use std::sync::Arc;

use itertools::Itertools;

use super::paths::suggest_map;
use crate::error::{Error, ErrorKind, Result};
use crate::sources::Resolver;
use crate::sources::reference::{Kind, Source};
use crate::workers::Workers;

/// The sources that one worker looks for at a time.
const RUN: usize = 256;

/// Those of `sources` that are gone or have changed, each as its number and the error that says so.
pub async fn find(
    sources: Vec<(u32, Arc<Source>)>,
    resolver: &Arc<Resolver>,
    workers: &Workers,
) -> Result<Vec<(u32, Error)>> {
    let runs = sources.chunks(RUN).map(|run| {
        let (run, resolver) = (run.to_vec(), Arc::clone(resolver));
        workers.run(move || {
            run.iter()
                .map(|(number, source)| Ok(fault(source, &resolver)?.map(|error| (*number, error))))
                .flatten_ok()
                .collect::<Result<Vec<_>>>()
        })
    });
    Ok(futures::future::try_join_all(runs).await?.concat())
}

fn fault(source: &Source, resolver: &Resolver) -> Result<Option<Error>> {
    // For the others, opening would mean downloading or decompressing them twice.
    let is_cheap = matches!(source.place.kind, Kind::File | Kind::Range | Kind::Blob)
        && !source.place.is_streamed();
    match if is_cheap {
        resolver.open(source).map(drop)
    } else {
        resolver.stamp(&source.place).map(drop)
    } {
        Err(error) if error.kind() == ErrorKind::Missing => Ok(Some(error)),
        found => found.map(|()| None),
    }
}

/// Names each of the `missing` in a warning. The recordings of one archive that is gone count as one.
pub fn name_all(missing: &[Error]) -> usize {
    missing
        .iter()
        .map(ToString::to_string)
        .unique()
        .inspect(|error| tracing::warn!("{error}"))
        .count()
}

/// Refuses to go on if any audio is `missing`.
pub fn refuse(missing: &[Error]) -> Result<()> {
    let Some(first) = missing.first() else { return Ok(()) };
    let others = match missing.iter().map(ToString::to_string).all_equal() {
        true => String::new(),
        false => format!(" (and {} more, which are named above)", name_all(missing) - 1),
    };
    let error = suggest_map(Error::new(ErrorKind::Missing, format_args!("{first}{others}")));
    Err(Error::new(
        ErrorKind::Missing,
        format_args!("{error}, or go on without it with --skip-missing"),
    ))
}
