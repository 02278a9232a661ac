use std::sync::Arc;

use arrow::array::ArrayRef;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::values::{lists, spans};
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
        (
            "min_word",
            "`min_speech`",
            "In a clip of up to 10 s with no other speech, a burst of this length is kept",
        ),
        ("min_silence", "0.1", "Shorter pauses do not end a segment"),
        ("pad", "0.03", "Added at both ends, up to halfway to the next segment"),
        ("max_seconds", "28", "Longer speech is split at its least speech-like point"),
        ("tstart", "0", "The time at which the audio starts. It may be a column"),
    ],
    returns: || row(&[]).data_type().clone(),
    body: Body::Audio(bind),
};

/// The longest clip that may hold one word alone. In a long recording, a lone burst is far more often noise.
const ONE_WORD_SAMPLES: usize = 10 * Silero::RATE as usize;

struct Vad {
    engine: Arc<Engine>,
    rules: SpeechRules,
    /// The `min_speech` for a short clip in which `rules` find nothing.
    min_word: f64,
    /// The start time of a row that has none of its own.
    tstart: f64,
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
    let min_word = options.seconds("min_word")?.unwrap_or(rules.min_speech);
    Ok(Box::new(Vad {
        engine: Arc::clone(engine),
        rules,
        min_word,
        tstart: options.seconds("tstart")?.unwrap_or(0.0),
        observer: settings.observer.clone(),
    }))
}

impl AudioCall for Vad {
    fn evaluate(&self, audio: AudioRef, given: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        let (silero, resolver) = (self.engine.models.silero(), Arc::clone(&self.engine.resolver));
        let (rules, min_word, observer) = (self.rules, self.min_word, self.observer.clone());
        let tstart = given.seconds("tstart").map(|own| own.unwrap_or(self.tstart));
        let detect = move || {
            let (silero, tstart) = (silero?, tstart?);
            let mut stream = silero.stream();
            resolver.stream(&audio, Silero::RATE, |samples| stream.push(samples))?;
            let found = stream.finish()?;
            let find = |rules| {
                find_speech(
                    &found.probabilities,
                    Silero::FRAME,
                    found.samples,
                    Silero::RATE,
                    &rules,
                )
            };
            let mut speech = find(rules);
            if speech.is_empty() && found.samples <= ONE_WORD_SAMPLES {
                speech = find(SpeechRules { min_speech: min_word, ..rules });
            }
            if let Some(last) = speech.last_mut() {
                // Resampling rounds the length up.
                last.end =
                    last.end.min(audio.stretch.seconds(resolver.info(&audio.source)?.seconds()));
            } else if let Some(observer) = observer {
                observer.observe(&audio, Event::NoSpeech);
            }
            for segment in &mut speech {
                *segment = Segment { start: tstart + segment.start, end: tstart + segment.end };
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
    lists(spans(speech.iter()), &[Some(speech.len())])
}
