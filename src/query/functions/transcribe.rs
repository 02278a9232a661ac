use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, StringArray};
use futures::FutureExt;
use futures::future::BoxFuture;
use itertools::Itertools;

use super::values::{floats, lists, structure};
use super::{Argument, AudioCall, Body, Cost, Function};
use crate::error::{ErrorKind, Result};
use crate::models::ModelId;
use crate::models::whisper::{
    self, Clip, Language, Strategy, Style, Task, Timed, Timestamps, Transcript, Whisper,
};
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::settings::{Event, Observer, Settings};
use crate::sources::reference::AudioRef;

pub const TRANSCRIBE: Function = Function {
    name: "transcribe",
    syntax: "transcribe(audio [, options])",
    description: "{text, language, language_prob, avg_logprob, no_speech_prob, compression_ratio, truncated, temperature, suspect, segments, words}, by Whisper.",
    example: "SELECT transcribe(audio('talk.mp3'), {model: 'small', language: 'de'})['text']",
    arguments: &[Argument::Audio],
    constants: &[],
    options: &[
        "model",
        "language",
        "precision",
        "task",
        "timestamps",
        "tstart",
        "beam_size",
        "prompt",
        "fallback",
        "seed",
        "speech_check",
    ],
    returns: || column(&[], Timestamps::None).data_type().clone(),
    body: Body::Audio(bind),
};

const TASKS: [(&str, Task); 2] = [("transcribe", Task::Transcribe), ("translate", Task::Translate)];
const TIMESTAMPS: [(&str, Timestamps); 3] =
    [("none", Timestamps::None), ("segments", Timestamps::Segments), ("words", Timestamps::Words)];

struct Transcribe {
    engine: Arc<Engine>,
    whisper: Arc<Whisper>,
    options: whisper::Options,
    speech_check: bool,
    /// For a row that has none of its own, as is the next.
    language: Option<Language>,
    tstart: Option<f64>,
    observer: Option<Arc<dyn Observer>>,
}

fn bind(
    options: &Options,
    engine: &Arc<Engine>,
    settings: &Settings,
) -> Result<Box<dyn AudioCall>> {
    let precision =
        options.text("precision")?.filter(|&name| name != "auto").map(str::parse).transpose()?;
    let model = options.text("model")?.unwrap_or(&settings.model);
    let whisper =
        engine.models.whisper(model, precision.or(settings.precision), &settings.pinned)?;
    let style = Style {
        strategy: Strategy::Beams(
            options.count("beam_size", 1..=Strategy::MAX_BEAMS)?.unwrap_or(1),
        ),
        timestamps: options.choice("timestamps", &TIMESTAMPS)?.unwrap_or(Timestamps::None),
        task: whisper.task(options.choice("task", &TASKS)?.unwrap_or(Task::Transcribe))?,
        prompt: whisper.prompt(options.text("prompt")?.unwrap_or_default())?,
        seed: options.seed()?,
        batch_size: settings.batch_size,
    };
    Ok(Box::new(Transcribe {
        engine: Arc::clone(engine),
        options: whisper::Options { style, fallback: options.flag("fallback")?.unwrap_or(true) },
        speech_check: options.flag("speech_check")?.unwrap_or(true),
        language: language(&whisper, options.text("language")?.unwrap_or(&settings.language))?,
        tstart: options.seconds("tstart")?,
        observer: settings.observer.clone(),
        whisper,
    }))
}

fn language(whisper: &Whisper, tag: &str) -> Result<Option<Language>> {
    (!matches!(tag, "auto" | "")).then(|| whisper.language(tag)).transpose()
}

impl Transcribe {
    /// The clip without its samples, and the time at which it starts.
    fn clip(&self, audio: &AudioRef, row: &Options) -> Result<(Clip, f64)> {
        let language = match row.text("language")?.map(|tag| language(&self.whisper, tag.trim())) {
            None => self.language.clone(),
            // It is the row that is wrong, not the query.
            Some(language) => language
                .map_err(|error| error.with_kind(ErrorKind::Data).about(&audio.source.place))?,
        };
        let clip = Clip {
            whisper: Arc::clone(&self.whisper),
            options: self.options.clone(),
            silero: self.speech_check.then(|| self.engine.models.silero()).transpose()?,
            language,
            samples: Vec::new(),
        };
        Ok((clip, row.seconds("tstart")?.or(self.tstart).unwrap_or(audio.stretch.start)))
    }
}

impl AudioCall for Transcribe {
    fn evaluate(&self, audio: AudioRef, row: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        let (clip, observer) = (self.clip(&audio, row), self.observer.clone());
        let (resolver, source) = (Arc::clone(&self.engine.resolver), audio.clone());
        let samples = self.engine.workers().run(move || resolver.samples(&source, Whisper::RATE));
        async move {
            let ((clip, start), samples) = (clip?, samples.await?);
            let timestamps = clip.options.style.timestamps;
            let seconds = samples.len() as f64 / f64::from(Whisper::RATE);
            let transcript = Clip { samples, ..clip }.transcribe(start).await?;
            if let Some(observer) = observer {
                observer.observe(&audio, Event::Heard { seconds });
            }
            Ok(column(&[transcript], timestamps))
        }
        .boxed()
    }

    fn cost(&self) -> Cost {
        Cost::Model { window: self.whisper.clips_under_way(&self.options) }
    }

    fn model(&self) -> Option<&ModelId> {
        Some(self.whisper.id())
    }

    fn load(&self) -> Result<()> {
        self.speech_check.then(|| self.engine.models.silero()).transpose()?;
        self.whisper.load()
    }
}

/// The lists that `timestamps` does not ask for are NULL.
fn column(rows: &[Transcript], timestamps: Timestamps) -> ArrayRef {
    let number = |field: fn(&Transcript) -> f64| floats(rows.iter().map(field));
    let flag = |field: fn(&Transcript) -> bool| -> ArrayRef {
        Arc::new(BooleanArray::from(rows.iter().map(field).collect_vec()))
    };
    let lengths = |is_asked: bool, length: fn(&Transcript) -> usize| {
        rows.iter().map(|row| is_asked.then(|| length(row))).collect_vec()
    };
    let [tstart, tend, text] = timed(rows.iter().flat_map(|row| &row.segments));
    let segments = structure([("tstart", tstart), ("tend", tend), ("text", text)]);
    let words = rows.iter().flat_map(|row| &row.words);
    let [tstart, tend, word] = timed(words.clone().map(|(word, _)| word));
    let probability = floats(words.map(|(_, probability)| *probability));
    let words = structure([
        ("tstart", tstart),
        ("tend", tend),
        ("word", word),
        ("probability", probability),
    ]);
    structure([
        ("text", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.text)))),
        ("language", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.language)))),
        ("language_prob", number(|row| row.language_prob)),
        ("avg_logprob", number(|row| row.avg_logprob)),
        ("no_speech_prob", number(|row| row.no_speech_prob)),
        ("compression_ratio", number(|row| row.compression_ratio)),
        ("truncated", flag(|row| row.truncated)),
        ("temperature", number(|row| row.temperature)),
        ("suspect", flag(|row| row.suspect)),
        (
            "segments",
            lists(segments, &lengths(timestamps != Timestamps::None, |row| row.segments.len())),
        ),
        ("words", lists(words, &lengths(timestamps == Timestamps::Words, |row| row.words.len()))),
    ])
}

/// Starts, ends and texts.
fn timed<'a>(items: impl Iterator<Item = &'a Timed> + Clone) -> [ArrayRef; 3] {
    [
        floats(items.clone().map(|item| item.seconds.start)),
        floats(items.clone().map(|item| item.seconds.end)),
        Arc::new(items.map(|item| Some(&item.text)).collect::<StringArray>()),
    ]
}
