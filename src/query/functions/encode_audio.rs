use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, StringArray};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::values::structure;
use crate::error::Result;
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::settings::Settings;
use crate::query::udf::{Argument, AudioCall, Body, Cost, Function};
use crate::sources::reference::AudioRef;
use crate::sources::resolve::{Codec, Encoding};

pub const ENCODE_AUDIO: Function = Function {
    name: "encode_audio",
    syntax: "encode_audio(audio [, options])",
    description: "A file of just that sound, as Hugging Face's `{bytes, path}`. A whole FLAC, WAV, \
        MP3 or Ogg file passes through untouched if the options ask for no change. Samples are \
        rounded without dither. A clip that would go past full scale is turned down to fit, not \
        clipped.",
    example: "SELECT encode_audio(audio, {format: 'wav', sample_rate: 24000}) FROM read_dataset('out')",
    arguments: &[Argument::Audio],
    constants: &[],
    options: &[
        ("format", "`flac`", "Or `wav`, `opus` or `mp3`, as in an [export](export.md#flags)"),
        ("sample_rate", "the source's", "From 1,000 to 768,000"),
        ("bits", "16", "Or 24"),
        ("keep_channels", "false", "Otherwise they are averaged"),
        ("loudness", "as it is", "The LUFS to bring it to, such as -23"),
        ("pad", "0", "Seconds of silence to add at each end"),
    ],
    returns: || row(&[], "").data_type().clone(),
    body: Body::Audio(bind),
};

struct EncodeAudio {
    engine: Arc<Engine>,
    encoding: Encoding,
}

fn bind(options: &Options, engine: &Arc<Engine>, _: &Settings) -> Result<Box<dyn AudioCall>> {
    let encoding = Encoding {
        codec: options.choice(
            "format",
            &[Codec::Flac, Codec::Wav, Codec::Opus, Codec::Mp3]
                .map(|codec| (codec.suffix(), codec)),
        )?,
        pad: options.number("pad", Encoding::PAD, "from 0 to 30 seconds")?.unwrap_or(0.0),
        rate: options.rate("sample_rate")?,
        bits: options.choice("bits", &[("16", 16), ("24", 24)])?,
        keep_channels: options.flag("keep_channels")?.unwrap_or(false),
        loudness: options.number("loudness", Encoding::LOUDNESS, "from -70 to 0 LUFS")?,
    };
    encoding.check()?;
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

    fn rate_held(&self, source_rate: u32) -> Option<u32> {
        self.encoding.rate.or(Some(source_rate))
    }

    fn cost(&self) -> Cost {
        Cost::Decoding
    }
}

fn row(bytes: &[u8], path: &str) -> ArrayRef {
    structure([
        ("bytes", Arc::new(BinaryArray::from(vec![bytes]))),
        ("path", Arc::new(StringArray::from(vec![path]))),
    ])
}
