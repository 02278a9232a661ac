use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, StringArray};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::values::{floats, structure};
use super::{Argument, AudioCall, Body, Cost, Function};
use crate::error::Result;
use crate::models::ModelId;
use crate::models::whisper::{Language, Transcript, Whisper};
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::settings::{Event, Observer, Settings};
use crate::sources::reference::AudioRef;

pub const TRANSCRIBE: Function = Function {
    name: "transcribe",
    syntax: "transcribe(audio [, options])",
    description: "{text, language, language_prob, avg_logprob, no_speech_prob, compression_ratio, truncated}, by Whisper.",
    example: "SELECT transcribe(audio('talk.mp3'), {model: 'small', language: 'de'})['text']",
    arguments: &[Argument::Audio],
    constants: &[],
    options: &["model", "language", "precision"],
    returns: || column(&[]).data_type().clone(),
    body: Body::Audio(bind),
};

struct Transcribe {
    engine: Arc<Engine>,
    whisper: Arc<Whisper>,
    language: Option<Language>,
    batch_size: usize,
    observer: Option<Arc<dyn Observer>>,
}

fn bind(
    options: &Options,
    engine: &Arc<Engine>,
    settings: &Settings,
) -> Result<Box<dyn AudioCall>> {
    let precision =
        options.text("precision")?.filter(|&name| name != "auto").map(str::parse).transpose()?;
    let language = Some(options.text("language")?.unwrap_or(&settings.language))
        .filter(|&code| code != "auto");
    let model = options.text("model")?.unwrap_or(&settings.model);
    let whisper =
        engine.models.whisper(model, precision.or(settings.precision), &settings.pinned)?;
    Ok(Box::new(Transcribe {
        engine: Arc::clone(engine),
        language: language.map(|code| whisper.language(code)).transpose()?,
        batch_size: settings
            .batch_size
            .unwrap_or_else(|| whisper.batch_size(engine.batch_memory())),
        observer: settings.observer.clone(),
        whisper,
    }))
}

impl AudioCall for Transcribe {
    fn evaluate(&self, audio: AudioRef) -> BoxFuture<'static, Result<ArrayRef>> {
        let (whisper, resolver) = (Arc::clone(&self.whisper), Arc::clone(&self.engine.resolver));
        let (workers, language, batch_size) =
            (self.engine.workers().clone(), self.language.clone(), self.batch_size);
        let (clip, observer) = (audio.clone(), self.observer.clone());
        let queued = self.engine.workers().run(move || {
            let samples = resolver.samples(&clip, Whisper::RATE)?;
            let transcript = whisper.transcribe(
                whisper.features(&samples),
                language.as_ref(),
                &workers,
                batch_size,
            )?;
            Ok((transcript, samples.len() as f64 / f64::from(Whisper::RATE)))
        });
        async move {
            let (transcript, seconds) = queued.await?;
            let transcript = transcript.await?;
            if let Some(observer) = observer {
                observer.observe(&audio, Event::Heard { seconds });
            }
            Ok(column(&[transcript]))
        }
        .boxed()
    }

    /// Rows leave in order, so one batch per worker is under way, one is done and one is ready.
    fn cost(&self) -> Cost {
        Cost::Model { window: 3 * self.batch_size * self.engine.workers().threads() }
    }

    fn model(&self) -> Option<&ModelId> {
        Some(self.whisper.id())
    }

    fn load(&self) -> Result<()> {
        self.whisper.load()
    }
}

fn column(rows: &[Transcript]) -> ArrayRef {
    let number = |field: fn(&Transcript) -> f64| floats(rows.iter().map(field));
    structure([
        ("text", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.text)))),
        ("language", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.language)))),
        ("language_prob", number(|row| row.language_prob)),
        ("avg_logprob", number(|row| row.avg_logprob)),
        ("no_speech_prob", number(|row| row.no_speech_prob)),
        ("compression_ratio", number(|row| row.compression_ratio)),
        (
            "truncated",
            Arc::new(rows.iter().map(|row| Some(row.truncated)).collect::<BooleanArray>()),
        ),
    ])
}
