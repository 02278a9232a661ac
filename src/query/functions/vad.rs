use std::sync::Arc;

use arrow::array::ArrayRef;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::values::{floats, lists, structure};
use crate::error::Result;
use crate::models::silero::Silero;
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::settings::{Event, Observer, Settings};
use crate::query::udf::{Argument, AudioCall, Body, Cost, Function};
use crate::segments::{Segment, SpeechRules, find_speech};
use crate::sources::reference::AudioRef;

pub const VAD: Function = Function {
    name: "vad",
    syntax: "vad(audio [, options])",
    description: "The speech, as a list of `{tstart, tend}`, by Silero VAD. But for `max_seconds`, \
        the defaults give the segments of the `silero-vad` package, to the sample.",
    example: "SELECT key, vad(audio, {min_silence: 0.5}) FROM read_audio('corpus')",
    arguments: &[Argument::Audio],
    constants: &[],
    options: &[
        (
            "threshold",
            "0.5",
            "Speech starts at this probability, and lasts until it falls 0.15 lower",
        ),
        ("min_speech", "0.25", "Shorter bursts are dropped"),
        ("min_silence", "0.1", "Shorter pauses do not end a segment"),
        ("pad", "0.03", "Added at both ends, up to halfway to the next segment"),
        ("max_seconds", "28", "Longer speech is split at its least speech-like point"),
    ],
    returns: || row(&[]).data_type().clone(),
    body: Body::Audio(bind),
};

struct Vad {
    engine: Arc<Engine>,
    rules: SpeechRules,
    observer: Option<Arc<dyn Observer>>,
}

/// Reads the options, whose defaults are those of Silero's own package, but for the limit on length.
fn bind(
    options: &Options,
    engine: &Arc<Engine>,
    settings: &Settings,
) -> Result<Box<dyn AudioCall>> {
    let rules = SpeechRules {
        threshold: options.number("threshold", 0.0..=1.0, "from 0 to 1")?.unwrap_or(0.5),
        min_speech: options.seconds("min_speech")?.unwrap_or(0.25),
        min_silence: options.seconds("min_silence")?.unwrap_or(0.1),
        pad: options.seconds("pad")?.unwrap_or(0.03),
        max_seconds: options.limit("max_seconds")?.unwrap_or(28.0),
    };
    Ok(Box::new(Vad { engine: Arc::clone(engine), rules, observer: settings.observer.clone() }))
}

impl AudioCall for Vad {
    fn evaluate(&self, audio: AudioRef, _: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        let (silero, resolver) = (self.engine.models.silero(), Arc::clone(&self.engine.resolver));
        let (rules, observer) = (self.rules, self.observer.clone());
        let detect = move || {
            let silero = silero?;
            let mut stream = silero.stream();
            resolver.stream(&audio, Silero::RATE, |samples| stream.push(samples))?;
            let found = stream.finish()?;
            let mut speech = find_speech(
                &found.probabilities,
                Silero::FRAME,
                found.samples,
                Silero::RATE,
                &rules,
            );
            if let Some(last) = speech.last_mut() {
                // Resampling rounds the length up.
                last.end =
                    last.end.min(audio.stretch.seconds(resolver.info(&audio.source)?.seconds()));
            } else if let Some(observer) = observer {
                observer.observe(&audio, Event::NoSpeech);
            }
            Ok(row(&speech))
        };
        self.engine.workers().run(detect).boxed()
    }

    fn cost(&self) -> Cost {
        Cost::one_by_one(&self.engine)
    }

    fn load(&self) -> Result<()> {
        self.engine.models.silero().map(drop)
    }
}

fn row(speech: &[Segment]) -> ArrayRef {
    let times = |time: fn(&Segment) -> f64| floats(speech.iter().map(time));
    lists(
        structure([
            ("tstart", times(|segment| segment.start)),
            ("tend", times(|segment| segment.end)),
        ]),
        &[Some(speech.len())],
    )
}
