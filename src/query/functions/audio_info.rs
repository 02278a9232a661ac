use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int32Array, StringArray};
use futures::future::{BoxFuture, try_join_all};
use futures::{FutureExt, TryFutureExt};
use itertools::Itertools;

use super::values::structure;
use super::{Argument, AudioCall, Body, Function};
use crate::error::{Error, Result};
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::sources::Info;
use crate::sources::reference::{AudioRef, Stretch};
use crate::workers::check_wanted;

/// More than one, so that a run of slow files does not leave the other workers idle.
const RUNS_PER_WORKER: usize = 4;

pub const AUDIO_INFO: Function = Function {
    name: "audio_info",
    syntax: "audio_info(audio)",
    description: "`{codec, sample_rate, channels, seconds, error}`. For unreadable audio there is \
        only `error`, which gives the reason.",
    example: "SELECT key, audio_info(audio)['codec'] FROM read_audio('corpus')",
    arguments: &[Argument::Audio],
    constants: &[],
    options: &[],
    returns: || column(&[], None).data_type().clone(),
    body: Body::Audio(|_, engine, _| Ok(Box::new(AudioInfo(Arc::clone(engine))))),
};

struct AudioInfo(Arc<Engine>);

impl AudioCall for AudioInfo {
    fn evaluate(&self, audio: AudioRef, _: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        let row = move |info| column(&[Some(&(info, audio.stretch))], None);
        probe(&self.0, &audio).map_ok(row).boxed()
    }

    fn evaluate_all(&self, audio: Vec<AudioRef>) -> Option<BoxFuture<'static, Result<ArrayRef>>> {
        let rows = |found: Vec<_>| column(&found.iter().map(Some).collect_vec(), None);
        Some(probe_all(&self.0, &audio).map_ok(rows).boxed())
    }

    fn describe(&self, error: &Error) -> Option<ArrayRef> {
        Some(column(&[None], Some(error)))
    }
}

/// The format and length of the source of `audio`. If they are known, no worker is waited for.
pub fn probe(engine: &Engine, audio: &AudioRef) -> BoxFuture<'static, Result<Info>> {
    let (resolver, source) = (Arc::clone(&engine.resolver), Arc::clone(&audio.source));
    match resolver.known_info(&source) {
        Some(info) => std::future::ready(Ok(info)).boxed(),
        None => engine.workers().run(move || resolver.info(&source)).boxed(),
    }
}

/// The same for many, each with its stretch. Reading a header costs less than waking a worker, so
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

/// A row for each of `found`, all with the same `error`.
fn column(found: &[Option<&(Info, Stretch)>], error: Option<&Error>) -> ArrayRef {
    fn each<'a, T, A: FromIterator<Option<T>>>(
        found: &[Option<&'a (Info, Stretch)>],
        value: impl Fn(&'a Info, Stretch) -> T,
    ) -> Arc<A> {
        Arc::new(found.iter().map(|row| row.map(|(info, stretch)| value(info, *stretch))).collect())
    }
    let channels =
        |info: &Info, stretch: Stretch| stretch.channel.map_or(info.format.channels as i32, |_| 1);
    structure([
        ("codec", each::<_, StringArray>(found, |info, _| info.format.codec.as_str())),
        ("sample_rate", each::<_, Int32Array>(found, |info, _| info.format.rate as i32)),
        ("channels", each::<_, Int32Array>(found, channels)),
        ("seconds", each::<_, Float64Array>(found, |info, part| part.seconds(info.seconds()))),
        ("error", Arc::new(StringArray::from(vec![error.map(Error::to_string); found.len()]))),
    ])
}
