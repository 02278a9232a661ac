use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, StringArray};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::values::structure;
use super::{Argument, AudioCall, Body, Cost, Function};
use crate::audio::Container;
use crate::error::Result;
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::settings::Settings;
use crate::sources::reference::AudioRef;
use crate::sources::resolve::Encoding;

pub const ENCODE_AUDIO: Function = Function {
    name: "encode_audio",
    syntax: "encode_audio(audio [, options])",
    description: "The audio as a file of its own: Hugging Face's {bytes, path}.",
    example: "SELECT encode_audio(audio, {format: 'wav', sample_rate: 24000}) FROM read_dataset('out')",
    arguments: &[Argument::Audio],
    constants: &[],
    options: &["format", "sample_rate", "bits", "keep_channels"],
    returns: || row(&[], "").data_type().clone(),
    body: Body::Audio(bind),
};

struct EncodeAudio {
    engine: Arc<Engine>,
    encoding: Encoding,
}

fn bind(options: &Options, engine: &Arc<Engine>, _: &Settings) -> Result<Box<dyn AudioCall>> {
    let encoding = Encoding {
        container: options
            .choice("format", &[("flac", Container::Flac), ("wav", Container::Wav)])?,
        rate: options.rate("sample_rate")?,
        bits: options.choice("bits", &[("16", 16), ("24", 24)])?,
        keep_channels: options.flag("keep_channels")?.unwrap_or(false),
    };
    Ok(Box::new(EncodeAudio { engine: Arc::clone(engine), encoding }))
}

impl AudioCall for EncodeAudio {
    fn evaluate(&self, audio: AudioRef, _: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        let (resolver, encoding) = (Arc::clone(&self.engine.resolver), self.encoding);
        let encode = move || {
            let clip = resolver.clip(&audio, &encoding)?;
            Ok(row(&clip.bytes, &format!("{}.{}", audio.name(), clip.suffix)))
        };
        self.engine.workers().run(encode).boxed()
    }

    fn cost(&self) -> Cost {
        Cost::Samples
    }
}

fn row(bytes: &[u8], path: &str) -> ArrayRef {
    structure([
        ("bytes", Arc::new(BinaryArray::from(vec![bytes]))),
        ("path", Arc::new(StringArray::from(vec![path]))),
    ])
}
