//! The format and length of audio, read from its headers on the workers.

use std::sync::Arc;

use futures::future::{BoxFuture, try_join_all};
use futures::{FutureExt, TryFutureExt};

use crate::error::Result;
use crate::query::engine::Engine;
use crate::sources::Info;
use crate::sources::reference::{AudioRef, Stretch};
use crate::workers::check_wanted;

/// The runs of headers that each worker gets. With one, a run of slow files would leave the others idle.
const RUNS_PER_WORKER: usize = 4;

/// The format and length of the source of `audio`. If they are known, no worker is waited for.
pub fn probe(engine: &Engine, audio: &AudioRef) -> BoxFuture<'static, Result<Info>> {
    let (resolver, source) = (Arc::clone(&engine.resolver), Arc::clone(&audio.source));
    match resolver.known_info(&source) {
        Some(info) => std::future::ready(Ok(info)).boxed(),
        None => engine.workers().run(move || resolver.info(&source)).boxed(),
    }
}

/// Like [`probe`] for many, each with its stretch. Reading a header costs less than waking a worker, so
/// they go to the workers in runs, unless that would have them pull one stream back and forth.
pub fn probe_all(
    engine: &Engine,
    audio: &[AudioRef],
) -> BoxFuture<'static, Result<Vec<(Info, Stretch)>>> {
    let length = match audio.iter().any(|one| one.source.place.is_streamed()) {
        true => 1,
        false => audio.len().div_ceil(RUNS_PER_WORKER * engine.workers().threads()).max(1),
    };
    let runs = audio.chunks(length).map(|run| {
        let known = |one: &AudioRef| Some((engine.resolver.known_info(&one.source)?, one.stretch));
        if let Some(found) = run.iter().map(known).collect::<Option<Vec<_>>>() {
            return std::future::ready(Ok(found)).boxed();
        }
        let (resolver, run) = (Arc::clone(&engine.resolver), run.to_vec());
        let read = move |one: AudioRef| {
            check_wanted()?;
            Ok((resolver.info(&one.source)?, one.stretch))
        };
        engine.workers().run(move || run.into_iter().map(read).collect()).boxed()
    });
    try_join_all(runs).map_ok(|runs| runs.into_iter().flatten().collect()).boxed()
}

/// The memory that the samples of `audio` take at the `rate` that follows from its own. It is 0 for
/// what cannot be read, which whoever reads it finds out.
pub async fn bytes_of(
    engine: &Engine,
    audio: Option<&AudioRef>,
    rate: impl Fn(u32) -> u32,
) -> usize {
    let Some(audio) = audio else { return 0 };
    let count =
        |info: Info| audio.stretch.seconds(info.seconds()) * f64::from(rate(info.format.rate));
    probe(engine, audio).await.map_or(0, |info| count(info) as usize * size_of::<f32>())
}
