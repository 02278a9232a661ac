use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::values::matrix;
use crate::audio::{SpeechT5Mel, WhisperMel};
use crate::error::{Error, Result};
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::settings::Settings;
use crate::query::udf::{Argument, AudioCall, Body, Cost, Function};
use crate::sources::reference::AudioRef;

pub const LOG_MEL: Function = Function {
    name: "log_mel",
    syntax: "log_mel(audio, preset [, options])",
    description: "Log-mel features at 16 kHz. With `'whisper'` they are `[bands, 3000]`, padded to \
        30 s, and a longer clip is an error. With `'speecht5'` they are `[1 + samples ÷ 256, 80]`.",
    example: "SELECT log_mel(audio, 'whisper', {bands: 128}) FROM read_dataset('out')",
    arguments: &[Argument::Audio],
    constants: &["preset"],
    options: &[("bands", "80", "Or 128, for Whisper large-v3")],
    returns: || row(Vec::new(), 1).data_type().clone(),
    body: Body::Audio(bind),
};

const WHISPER_FRAMES: usize = 3000;

enum Preset {
    Whisper(WhisperMel),
    SpeechT5(SpeechT5Mel),
}

struct LogMel {
    engine: Arc<Engine>,
    preset: Arc<Preset>,
}

fn bind(options: &Options, engine: &Arc<Engine>, _: &Settings) -> Result<Box<dyn AudioCall>> {
    let is_whisper = options.choice("preset", &[("whisper", true), ("speecht5", false)])?;
    let preset = match (is_whisper, options.choice("bands", &[("80", 80), ("128", 128)])?) {
        (Some(true), bands) => Preset::Whisper(WhisperMel::new(bands.unwrap_or(80))),
        (Some(false), None | Some(SpeechT5Mel::BANDS)) => Preset::SpeechT5(SpeechT5Mel::new()),
        (Some(false), _) => return Err(Error::invalid("log_mel: speecht5 has 80 bands")),
        (None, _) => return Err(Error::invalid("log_mel: give a preset, 'whisper' or 'speecht5'")),
    };
    Ok(Box::new(LogMel { engine: Arc::clone(engine), preset: Arc::new(preset) }))
}

impl AudioCall for LogMel {
    fn evaluate(&self, audio: AudioRef, _: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        let (resolver, preset) = (Arc::clone(&self.engine.resolver), Arc::clone(&self.preset));
        let compute = move || {
            let refuse = |why| Err(Error::data(why).about(&audio.source.place));
            let samples = resolver.samples(&audio, WhisperMel::RATE)?;
            match &*preset {
                _ if samples.is_empty() => refuse("the clip is empty"),
                // Resampling can make a clip of exactly 30 s a sample longer.
                Preset::Whisper(_) if samples.len() > WHISPER_FRAMES * WhisperMel::HOP + 1 => {
                    refuse("the clip is longer than Whisper's 30 s; slice it")
                }
                Preset::Whisper(mel) => {
                    Ok(row(mel.features(&samples, WHISPER_FRAMES), WHISPER_FRAMES))
                }
                Preset::SpeechT5(mel) => Ok(row(mel.features(&samples), SpeechT5Mel::BANDS)),
            }
        };
        self.engine.workers().run(compute).boxed()
    }

    fn rate_held(&self, _: u32) -> Option<u32> {
        Some(WhisperMel::RATE)
    }

    fn cost(&self) -> Cost {
        Cost::Decoding
    }
}

const _: () = assert!(WhisperMel::RATE == SpeechT5Mel::RATE);

fn row(values: Vec<f32>, width: usize) -> ArrayRef {
    matrix(Arc::new(Float32Array::from(values)), width)
}
