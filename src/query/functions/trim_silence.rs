use std::sync::Arc;

use arrow::array::ArrayRef;
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::audio::{energies, loud_span};
use crate::error::Result;
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::settings::Settings;
use crate::query::udf::{Argument, AudioCall, Body, Cost, Function};
use crate::sources::reference::AudioRef;

pub const TRIM_SILENCE: Function = Function {
    name: "trim_silence",
    syntax: "trim_silence(audio [, options])",
    description: "A reference without the silence at its start and its end. It goes by the level of each 10 ms, so for \
        noisy audio lower `below`, or slice by `vad`. Of audio that is all zeros, nothing is left.",
    example: "SELECT key, duration(audio) - duration(trim_silence(audio)) AS cut FROM read_dataset('out')",
    arguments: &[Argument::Audio],
    constants: &[],
    options: &[
        ("below", "40", "Silence is this many dB under the loudest 10 ms"),
        ("pad", "0.02", "The seconds of it that stay at each end"),
    ],
    returns: AudioRef::data_type,
    body: Body::Audio(bind),
};

const FRAMES_PER_SECOND: u32 = 100;

struct TrimSilence {
    engine: Arc<Engine>,
    below: f64,
    pad: f64,
}

fn bind(options: &Options, engine: &Arc<Engine>, _: &Settings) -> Result<Box<dyn AudioCall>> {
    let below = options.number("below", 1.0..=200.0, "from 1 to 200 dB")?.unwrap_or(40.0);
    Ok(Box::new(TrimSilence {
        engine: Arc::clone(engine),
        below,
        pad: options.seconds("pad")?.unwrap_or(0.02),
    }))
}

impl AudioCall for TrimSilence {
    fn evaluate(&self, audio: AudioRef, _: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        let (resolver, below, pad) = (Arc::clone(&self.engine.resolver), self.below, self.pad);
        let trim = move || {
            let rate = resolver.rate(&audio)?;
            let (frame, mut levels, mut rest) =
                ((rate / FRAMES_PER_SECOND) as usize, Vec::new(), Vec::new());
            resolver.stream(&audio, rate, |block| {
                rest.extend_from_slice(block);
                levels.extend(energies(rest.drain(..rest.len() / frame * frame).as_slice(), frame));
                Ok(())
            })?;
            let seconds = |samples: usize| samples as f64 / f64::from(rate);
            let length = seconds(levels.len() * frame + rest.len());
            levels.extend(energies(&rest, frame));
            let stretch = match loud_span(&levels, below) {
                None => audio.stretch.slice(0.0, 0.0)?,
                Some(span) => {
                    let end = Some(seconds(span.end * frame) + pad).filter(|&end| end < length);
                    audio.stretch.slice(
                        (seconds(span.start * frame) - pad).max(0.0),
                        end.unwrap_or(f64::INFINITY),
                    )?
                }
            };
            Ok(AudioRef::to_array([Some(&AudioRef { stretch, ..audio })]))
        };
        self.engine.workers().run(trim).boxed()
    }

    fn cost(&self) -> Cost {
        Cost::Decoding
    }
}
