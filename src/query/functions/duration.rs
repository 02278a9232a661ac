use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};

use super::values::floats;
use crate::error::Result;
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::udf::{Argument, AudioCall, Body, Function};
use crate::query::udf::{probe, probe_all};
use crate::sources::reference::AudioRef;

pub const DURATION: Function = Function {
    name: "duration",
    syntax: "duration(audio)",
    description: "The length in seconds. It is exact: from headers or packet sizes where they \
        tell, and otherwise by decoding.",
    example: "SELECT sum(duration(audio)) / 3600 AS hours FROM read_audio('corpus')",
    arguments: &[Argument::Audio],
    constants: &[],
    options: &[],
    returns: || DataType::Float64,
    body: Body::Audio(|_, engine, _| Ok(Box::new(Duration(Arc::clone(engine))))),
};

struct Duration(Arc<Engine>);

impl AudioCall for Duration {
    fn evaluate(&self, audio: AudioRef, _: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        probe(&self.0, &audio)
            .map_ok(move |info| floats([audio.stretch.seconds(info.seconds())]))
            .boxed()
    }

    fn evaluate_all(&self, audio: Vec<AudioRef>) -> Option<BoxFuture<'static, Result<ArrayRef>>> {
        let seconds = probe_all(&self.0, &audio).map_ok(|found| {
            floats(found.iter().map(|(info, stretch)| stretch.seconds(info.seconds())))
        });
        Some(seconds.boxed())
    }
}
