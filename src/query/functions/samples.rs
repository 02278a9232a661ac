use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::values::lists;
use crate::error::Result;
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::settings::Settings;
use crate::query::udf::{Argument, AudioCall, Body, Cost, Function};
use crate::sources::reference::AudioRef;

pub const SAMPLES: Function = Function {
    name: "samples",
    syntax: "samples(audio [, rate])",
    description: "A list of Float32: the frames from trunc(tstart × source rate) up to trunc(tend \
        × source rate), then resampled to `rate` if that is given.",
    example: "SELECT samples(slice(audio, 0, 1), 16000) FROM read_audio('corpus')",
    arguments: &[Argument::Audio],
    constants: &["rate"],
    options: &[],
    returns: || row(Vec::new()).data_type().clone(),
    body: Body::Audio(bind),
};

struct Samples {
    engine: Arc<Engine>,
    rate: Option<u32>,
}

fn bind(options: &Options, engine: &Arc<Engine>, _: &Settings) -> Result<Box<dyn AudioCall>> {
    Ok(Box::new(Samples { engine: Arc::clone(engine), rate: options.rate("rate")? }))
}

impl AudioCall for Samples {
    fn evaluate(&self, audio: AudioRef, _: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        let (resolver, rate) = (Arc::clone(&self.engine.resolver), self.rate);
        let read = move || {
            resolver.samples(&audio, rate.map_or_else(|| resolver.rate(&audio), Ok)?).map(row)
        };
        self.engine.workers().run(read).boxed()
    }

    fn rate_held(&self, source_rate: u32) -> Option<u32> {
        self.rate.or(Some(source_rate))
    }

    fn cost(&self) -> Cost {
        Cost::Decoding
    }
}

fn row(samples: Vec<f32>) -> ArrayRef {
    let len = samples.len();
    lists(Arc::new(Float32Array::from(samples)), &[Some(len)])
}
