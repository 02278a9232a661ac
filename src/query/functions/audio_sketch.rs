use std::sync::Arc;

use arrow::array::{ArrayRef, UInt64Array};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::values::lists;
use crate::copies::{SKETCH_RATE, sketch};
use crate::error::Result;
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::udf::{Argument, AudioCall, Body, Cost, Function};
use crate::sources::reference::AudioRef;

pub const AUDIO_SKETCH: Function = Function {
    name: "audio_sketch",
    syntax: "audio_sketch(audio)",
    description: "Up to 256 landmarks of the sound, as a list of UInt64, by which `first_copy` \
        [knows it again](curation.md#duplicates) after lossy coding, trimming or a change of level.",
    example: "SELECT key, cardinality(audio_sketch(audio)) FROM read_audio('corpus')",
    arguments: &[Argument::Audio],
    constants: &[],
    options: &[],
    returns: || row(Vec::new()).data_type().clone(),
    body: Body::Audio(|_, engine, _| Ok(Box::new(AudioSketch(Arc::clone(engine))))),
};

struct AudioSketch(Arc<Engine>);

impl AudioCall for AudioSketch {
    fn evaluate(&self, audio: AudioRef, _: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        let resolver = Arc::clone(&self.0.resolver);
        self.0
            .workers()
            .run(move || Ok(row(sketch(&*resolver.long_samples(&audio, SKETCH_RATE)?)?)))
            .boxed()
    }

    fn cost(&self) -> Cost {
        Cost::Decoding
    }
}

fn row(landmarks: Vec<u64>) -> ArrayRef {
    let len = landmarks.len();
    lists(Arc::new(UInt64Array::from(landmarks)), &[Some(len)])
}
