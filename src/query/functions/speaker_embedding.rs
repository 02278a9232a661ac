use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::values::lists;
use crate::error::{About, Error, Result};
use crate::models::speaker::SpeakerEncoder;
use crate::nn::{Loadable, ModelId, Precision};
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::settings::Settings;
use crate::query::udf::{Argument, AudioCall, Body, Cost, Function};
use crate::sources::reference::AudioRef;

pub const SPEAKER_EMBEDDING: Function = Function {
    name: "speaker_embedding",
    syntax: "speaker_embedding(audio [, options])",
    description: "The voice, as a list of Float32 whose length as a vector is 1.",
    example: "SELECT key, speaker_embedding(audio) FROM read_dataset('out')",
    arguments: &[Argument::Audio],
    constants: &[],
    options: &[
        (
            "model",
            "`speechbrain/spkrec-xvect-voxceleb`",
            "Or `ge2e`, `wespeaker` or [an `.onnx` file](speakers.md#models)",
        ),
        ("sample_rate", "16000", "What an `.onnx` file for waveforms takes"),
    ],
    returns: || row(Vec::new()).data_type().clone(),
    body: Body::Audio(bind),
};

struct SpeakerEmbedding {
    engine: Arc<Engine>,
    speaker: Arc<SpeakerEncoder>,
    rate: u32,
}

fn bind(
    options: &Options,
    engine: &Arc<Engine>,
    settings: &Settings,
) -> Result<Box<dyn AudioCall>> {
    let model = options.text("model")?.unwrap_or("speechbrain/spkrec-xvect-voxceleb");
    let rate = options.rate("sample_rate")?.unwrap_or(SpeakerEncoder::RATE);
    // The vectors are for training on, so they are never quantized.
    let speaker =
        SpeakerEncoder::open(&engine.models.loader, model, Some(Precision::F32), &settings.pinned)?;
    if rate != SpeakerEncoder::RATE && !speaker.is_onnx() {
        return Err(Error::invalid("speaker_embedding: sample_rate is for an .onnx model"));
    }
    Ok(Box::new(SpeakerEmbedding { engine: Arc::clone(engine), speaker, rate }))
}

impl AudioCall for SpeakerEmbedding {
    fn evaluate(&self, audio: AudioRef, _: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        let (resolver, speaker, rate) =
            (Arc::clone(&self.engine.resolver), Arc::clone(&self.speaker), self.rate);
        let embed = move || {
            speaker.embed(resolver.samples(&audio, rate)?, rate).map(row).about(&audio.source.place)
        };
        self.engine.workers().run(embed).boxed()
    }

    fn rate_held(&self, _: u32) -> Option<u32> {
        Some(self.rate)
    }

    fn cost(&self) -> Cost {
        Cost::one_by_one(&self.engine)
    }

    fn models(&self) -> Vec<ModelId> {
        vec![self.speaker.id().clone()]
    }

    fn load(&self) -> Result<()> {
        self.speaker.load()
    }
}

fn row(vector: Vec<f32>) -> ArrayRef {
    let len = vector.len();
    lists(Arc::new(Float32Array::from(vector)), &[Some(len)])
}
