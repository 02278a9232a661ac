use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int32Array, StringArray};
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};

use super::values::structure;
use super::{Argument, AudioCall, Body, Function};
use crate::error::{Error, Result};
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::sources::Info;
use crate::sources::reference::{AudioRef, Stretch};

pub const AUDIO_INFO: Function = Function {
    name: "audio_info",
    syntax: "audio_info(audio)",
    description: "`{codec, sample_rate, channels, seconds, error}`. For unreadable audio there is \
        only `error`, which gives the reason.",
    example: "SELECT key, audio_info(audio)['codec'] FROM read_audio('corpus')",
    arguments: &[Argument::Audio],
    constants: &[],
    options: &[],
    returns: || row(None, None).data_type().clone(),
    body: Body::Audio(|_, engine, _| Ok(Box::new(AudioInfo(Arc::clone(engine))))),
};

struct AudioInfo(Arc<Engine>);

impl AudioCall for AudioInfo {
    fn evaluate(&self, audio: AudioRef, _: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        probe(&self.0, &audio).map_ok(move |info| row(Some((&info, audio.stretch)), None)).boxed()
    }

    fn describe(&self, error: &Error) -> Option<ArrayRef> {
        Some(row(None, Some(error)))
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

fn row(found: Option<(&Info, Stretch)>, error: Option<&Error>) -> ArrayRef {
    let channels =
        found.map(|(info, stretch)| stretch.channel.map_or(info.format.channels as i32, |_| 1));
    structure([
        (
            "codec",
            Arc::new(StringArray::from(vec![found.map(|(info, _)| info.format.codec.as_str())])),
        ),
        (
            "sample_rate",
            Arc::new(Int32Array::from(vec![found.map(|(info, _)| info.format.rate as i32)])),
        ),
        ("channels", Arc::new(Int32Array::from(vec![channels]))),
        (
            "seconds",
            Arc::new(Float64Array::from(vec![
                found.map(|(info, stretch)| stretch.seconds(info.seconds())),
            ])),
        ),
        ("error", Arc::new(StringArray::from(vec![error.map(Error::to_string)]))),
    ])
}
