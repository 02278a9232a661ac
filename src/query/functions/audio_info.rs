use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int32Array, StringArray};
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use itertools::Itertools;

use super::values::structure;
use crate::error::{Error, Result};
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::udf::{Argument, AudioCall, Body, Function};
use crate::query::udf::{probe, probe_all};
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
