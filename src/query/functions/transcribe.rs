use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, StringArray};
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use itertools::Itertools;

use super::values::{floats, lists, structure};
use super::{Argument, AudioCall, Body, Cost, Function};
use crate::audio::Samples;
use crate::error::{About, Error, ErrorKind, Result};
use crate::models::whisper::{self, Clip, Strategy, Style, Task, Timestamps, Whisper};
use crate::models::{Ctc, Loadable, ModelId, Recognizer, Timed, Transcript};
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::settings::{Event, Observer, Settings};
use crate::sources::reference::AudioRef;

pub const TRANSCRIBE: Function = Function {
    name: "transcribe",
    syntax: "transcribe(audio [, options])",
    description: "`{text, language, language_prob, avg_logprob, no_speech_prob, compression_ratio, \
        truncated, temperature, suspect, segments, words}`, by [Whisper](whisper.md#the-result) or \
        a [CTC model](features.md#ctc-models).",
    example: "SELECT transcribe(audio('talk.mp3'), {model: 'tiny', language: 'en'})['text']",
    arguments: &[Argument::Audio],
    constants: &[],
    options: &[
        ("model", "`base`", "A Whisper size, or a repository or folder"),
        (
            "language",
            "`auto`",
            "A code or an English name, such as `de` or `German`; a region, as in `zh-CN`, is ignored. `auto` detects it, unless the checkpoint names one. It may be a column, in which NULL or empty is the default, and an unknown code fails that recording",
        ),
        ("precision", "`auto`", "`int8`, `f16` or `f32`"),
        (
            "task",
            "`transcribe`",
            "`translate` gives English text, and `language` stays the spoken one. `turbo` was not trained for it",
        ),
        ("timestamps", "`none`", "`segments`, or `words`, which gives both"),
        (
            "tstart",
            "its place in the file",
            "The time at which the audio starts. It may be a column",
        ),
        (
            "window",
            "`full`",
            "`fit` is [faster on short clips](whisper.md#short-clips), and a little less accurate",
        ),
        ("beam_size", "1", "Up to 16. 1 is greedy"),
        (
            "prompt",
            "none",
            "Up to 223 tokens of text whose style and spellings every window follows",
        ),
        ("fallback", "true", "[Tries a bad result again](whisper.md#bad-results)"),
        ("seed", "0", "For the fallback's samples"),
        ("speech_check", "true", "Gives [no text for no speech](whisper.md#silence)"),
    ],
    returns: || column(&[], Timestamps::None).data_type().clone(),
    body: Body::Audio(bind),
};

const TASKS: [(&str, Task); 2] = [("transcribe", Task::Transcribe), ("translate", Task::Translate)];
const WINDOWS: [(&str, bool); 2] = [("full", false), ("fit", true)];
const TIMESTAMPS: [(&str, Timestamps); 3] =
    [("none", Timestamps::None), ("segments", Timestamps::Segments), ("words", Timestamps::Words)];

/// The language of a model that names none, unless one is given.
const UNDETERMINED: &str = "und";

struct Transcribe {
    engine: Arc<Engine>,
    model: Arc<dyn Loadable>,
    decoder: Decoder,
    timestamps: Timestamps,
    speech_check: bool,
    /// The rows that are kept under way.
    window: usize,
    /// For a row that has none of its own, as is the next.
    language: String,
    tstart: Option<f64>,
    observer: Option<Arc<dyn Observer>>,
}

enum Decoder {
    Whisper(Arc<Whisper>, whisper::Options),
    Ctc(Arc<Ctc>),
}

/// Transcribes the samples that it is given.
type Listener = Box<dyn FnOnce(Arc<dyn Samples>) -> BoxFuture<'static, Result<Transcript>> + Send>;

fn bind(
    options: &Options,
    engine: &Arc<Engine>,
    settings: &Settings,
) -> Result<Box<dyn AudioCall>> {
    let precision =
        options.text("precision")?.filter(|&name| name != "auto").map(str::parse).transpose()?;
    let timestamps = options.choice("timestamps", &TIMESTAMPS)?.unwrap_or(Timestamps::None);
    let beams = options.count("beam_size", 1..=Strategy::MAX_BEAMS)?.unwrap_or(1);
    let task = options.choice("task", &TASKS)?.unwrap_or(Task::Transcribe);
    let fits_window = options.choice("window", &WINDOWS)?.unwrap_or(false);
    let prompt = options.text("prompt")?.unwrap_or_default();
    let (seed, fallback) = (options.seed()?, options.flag("fallback")?.unwrap_or(true));
    let language = options.text("language")?.unwrap_or(&settings.language);

    let name = options.text("model")?.unwrap_or(&settings.model);
    let recognizer =
        engine.models.recognizer(name, precision.or(settings.precision), &settings.pinned)?;
    let decoder = match &*recognizer {
        Recognizer::Whisper(whisper) => {
            whisper.language(given(language))?;
            let style = Style {
                strategy: Strategy::Beams(beams),
                timestamps,
                task: whisper.task(task)?,
                prompt: whisper.prompt(prompt)?,
                seed,
                shortened: None,
                batch_size: settings.batch_size,
            };
            Decoder::Whisper(Arc::clone(whisper), whisper::Options { style, fallback, fits_window })
        }
        Recognizer::Ctc(ctc) => {
            let asked = [
                ("beam_size", beams != 1),
                ("task", task != Task::Transcribe),
                ("prompt", !prompt.is_empty()),
                ("window", fits_window),
                ("fallback", !fallback),
                ("seed", seed != 0),
            ];
            // A job that has begun goes on, whatever it was begun with.
            if let Some((option, _)) =
                asked.iter().find(|(_, is_asked)| *is_asked && settings.pinned.is_empty())
            {
                return Err(Error::invalid(format!(
                    "{name} is a CTC model, which has no beams, prompt or translation, and no windows, fallback or samples; leave out {option}"
                )));
            }
            Decoder::Ctc(Arc::clone(ctc))
        }
    };
    let window = match &decoder {
        Decoder::Whisper(whisper, options) => whisper.clips_under_way(options),
        Decoder::Ctc(_) => Cost::window_of_single_clips(engine),
    };
    Ok(Box::new(Transcribe {
        window,
        engine: Arc::clone(engine),
        model: recognizer,
        decoder,
        timestamps,
        speech_check: options.flag("speech_check")?.unwrap_or(true),
        language: language.into(),
        tstart: options.seconds("tstart")?,
        observer: settings.observer.clone(),
    }))
}

fn given(language: &str) -> Option<&str> {
    Some(language.trim()).filter(|tag| !matches!(*tag, "auto" | ""))
}

impl Transcribe {
    fn rate(&self) -> u32 {
        match &self.decoder {
            Decoder::Whisper(..) => Whisper::RATE,
            Decoder::Ctc(ctc) => ctc.rate(),
        }
    }

    fn listener(&self, audio: &AudioRef, row: &Options) -> Result<Listener> {
        let language = given(row.text("language")?.unwrap_or(&self.language));
        let start = row.seconds("tstart")?.or(self.tstart).unwrap_or(audio.stretch.start);
        let silero = self.speech_check.then(|| self.engine.models.silero()).transpose()?;
        Ok(match &self.decoder {
            Decoder::Whisper(whisper, options) => {
                // The query's own language has been checked, so it is the row that is wrong.
                let language =
                    whisper.language(language).map_err(|error| error.with_kind(ErrorKind::Data))?;
                let (whisper, options) = (Arc::clone(whisper), options.clone());
                Box::new(move |samples| {
                    Clip { whisper, options, silero, language, samples }.transcribe(start).boxed()
                })
            }
            Decoder::Ctc(ctc) => {
                let (ctc, language) = (Arc::clone(ctc), language.unwrap_or(UNDETERMINED).into());
                Box::new(move |samples| {
                    ctc.transcribe(samples, start, silero)
                        .map_ok(|heard| Transcript { language, ..heard })
                        .boxed()
                })
            }
        })
    }
}

impl AudioCall for Transcribe {
    fn evaluate(&self, audio: AudioRef, row: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        let (listener, observer, timestamps) =
            (self.listener(&audio, row), self.observer.clone(), self.timestamps);
        let (resolver, source) = (Arc::clone(&self.engine.resolver), audio.clone());
        let (workers, rate) = (self.engine.workers().clone(), self.rate());
        async move {
            let listen = listener.about(&audio.source.place)?;
            let samples = workers.run(move || resolver.long_samples(&source, rate)).await?;
            let seconds = samples.count() as f64 / f64::from(rate);
            let transcript = listen(samples).await.about(&audio.source.place)?;
            if let Some(observer) = observer {
                observer.observe(&audio, Event::Heard { seconds });
            }
            Ok(column(&[transcript], timestamps))
        }
        .boxed()
    }

    fn rate_held(&self, _: u32) -> Option<u32> {
        Some(self.rate())
    }

    fn cost(&self) -> Cost {
        Cost::Model { window: self.window }
    }

    fn model(&self) -> Option<&ModelId> {
        Some(self.model.id())
    }

    fn load(&self) -> Result<()> {
        self.speech_check.then(|| self.engine.models.silero()).transpose()?;
        self.model.load()
    }
}

/// The lists that `timestamps` does not ask for are NULL.
fn column(rows: &[Transcript], timestamps: Timestamps) -> ArrayRef {
    let number = |field: fn(&Transcript) -> Option<f64>| -> ArrayRef {
        Arc::new(rows.iter().map(field).collect::<Float64Array>())
    };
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
        ("compression_ratio", number(|row| Some(row.compression_ratio))),
        ("truncated", flag(|row| row.truncated)),
        ("temperature", number(|row| Some(row.temperature))),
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
