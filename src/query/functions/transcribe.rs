use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, StringArray};
use arrow::datatypes::DataType;
use futures::FutureExt;
use futures::future::BoxFuture;
use itertools::Itertools;

use super::values::{lists, structure, timed, words};
use crate::error::{About, Error, ErrorKind, Result};
use crate::models::asr::{
    DecodeOptions, Recognizer, Timestamps, TranscribeRequest, Transcript, Values,
};
use crate::models::silero::Silero;
use crate::nn::ModelId;
use crate::query::engine::Engine;
use crate::query::manual::OptionDoc;
use crate::query::options::Options;
use crate::query::settings::{Event, Observer, Settings};
use crate::query::udf::{Argument, AudioCall, Body, Cost, Function};
use crate::sources::reference::AudioRef;

pub const TRANSCRIBE: Function = Function {
    name: "transcribe",
    syntax: "transcribe(audio [, options])",
    description: "`{text, language, language_prob, avg_logprob, no_speech_prob, compression_ratio, \
        truncated, temperature, suspect, segments, words, model}`, by [Whisper](whisper.md#the-result), \
        [Parakeet](parakeet.md) or a [CTC model](features.md#ctc-models). See [Whisper's options](whisper.md#options) for more on each. \
        `language` may be a column, in which NULL or empty is the default and an unknown code fails that recording.",
    example: "SELECT transcribe(audio('talk.mp3'), {model: 'tiny', language: 'en'})['text']",
    arguments: &[Argument::Audio],
    constants: &[],
    options: &OPTIONS,
    returns: || column(&[], Timestamps::None).data_type().clone(),
    body: Body::Audio(bind),
};

/// The options of the call itself, which come before the decoding options.
const OWN_OPTIONS: [OptionDoc; 3] = [
    ("model", "`base`", "A Whisper size, `parakeet`, or a repository or folder"),
    ("precision", "`auto`", "`int8`, `f16` or `f32`"),
    ("tstart", "its place in the file", "The time at which the audio starts. It may be a column"),
];

const OPTIONS: [OptionDoc; OWN_OPTIONS.len() + DecodeOptions::DECLARED.len()] = {
    let mut all = [OWN_OPTIONS[0]; _];
    let mut index = 0;
    while index < all.len() {
        all[index] = match index.checked_sub(OWN_OPTIONS.len()) {
            None => OWN_OPTIONS[index],
            Some(declared) => {
                let option = &DecodeOptions::DECLARED[declared];
                (
                    option.name,
                    if option.default.is_empty() { "none" } else { option.default },
                    option.help,
                )
            }
        };
        index += 1;
    }
    all
};

struct Transcribe {
    engine: Arc<Engine>,
    recognizer: Arc<dyn Recognizer>,
    /// The decoding options, of which a row may have its own `language`.
    options: DecodeOptions,
    batch_size: Option<usize>,
    /// The rows that are kept under way.
    window: usize,
    /// The start time of a row that has none of its own.
    tstart: Option<f64>,
    observer: Option<Arc<dyn Observer>>,
}

fn bind(
    options: &Options,
    engine: &Arc<Engine>,
    settings: &Settings,
) -> Result<Box<dyn AudioCall>> {
    let precision = options.precision()?;
    let decoding = decode_options(options, settings)?;
    let name = options.text("model")?.unwrap_or(&settings.model);
    let recognizer = engine.models.transcriber(
        name,
        precision.or(settings.precision),
        &settings.pinned,
        &decoding,
    )?;
    // A job that has begun goes on, whatever it was begun with.
    if let Some(option) = decoding.changed().find(|option| !recognizer.options().contains(option))
        && settings.pinned.is_empty()
    {
        let (kind, known) = (recognizer.kind(), recognizer.options().join(", "));
        return Err(Error::invalid(format!(
            "{name} is {kind}, whose only decoding options are {known}; leave out {option}"
        )));
    }
    recognizer.check(&decoding)?;
    Ok(Box::new(Transcribe {
        engine: Arc::clone(engine),
        window: recognizer.clips_under_way(&decoding, settings.batch_size)?,
        recognizer,
        options: decoding,
        batch_size: settings.batch_size,
        tstart: options.seconds("tstart")?,
        observer: settings.observer.clone(),
    }))
}

fn decode_options(options: &Options, settings: &Settings) -> Result<DecodeOptions> {
    let mut decoding = DecodeOptions { language: settings.language.clone(), ..Default::default() };
    for option in DecodeOptions::DECLARED {
        let Some(value) = options.get(option.name) else { continue };
        let has_type = match option.values {
            Values::Text => value.try_as_str().is_some(),
            Values::Switch => value.data_type() == DataType::Boolean,
            Values::Choice(_) | Values::Integer(_) => true,
        };
        if !(has_type && decoding.set(option.name, &value.to_string())) {
            return Err(options.refuse(option.name, &option.values.expected(), value));
        }
    }
    Ok(decoding)
}

impl Transcribe {
    /// The decoding options and the start time of one row.
    fn row_options(&self, audio: &AudioRef, row: &Options) -> Result<(DecodeOptions, f64)> {
        let mut options = self.options.clone();
        if let Some(language) = row.text("language")? {
            options.language = language.into();
            // The query's own options have been checked, so it is the row that is wrong.
            self.recognizer.check(&options).map_err(|error| error.with_kind(ErrorKind::Data))?;
        }
        Ok((options, row.seconds("tstart")?.or(self.tstart).unwrap_or(audio.stretch.start)))
    }

    fn vad(&self) -> Result<Option<Arc<Silero>>> {
        self.options.speech_check.then(|| self.engine.models.silero()).transpose()
    }
}

impl AudioCall for Transcribe {
    fn evaluate(&self, audio: AudioRef, row: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        let (row, vad, batch_size) = (self.row_options(&audio, row), self.vad(), self.batch_size);
        let (recognizer, observer) = (Arc::clone(&self.recognizer), self.observer.clone());
        let (resolver, workers) =
            (Arc::clone(&self.engine.resolver), self.engine.workers().clone());
        async move {
            let (options, start) = row.about(&audio.source.place)?;
            let (source, rate, timestamps) = (audio.clone(), recognizer.rate(), options.timestamps);
            let samples = workers.run(move || resolver.long_samples(&source, rate)).await?;
            let seconds = samples.count() as f64 / f64::from(rate);
            let request = TranscribeRequest { samples, start, options, batch_size, vad: vad? };
            let transcript =
                Arc::clone(&recognizer).transcribe(request).await.about(&audio.source.place)?;
            if let Some(observer) = observer {
                observer.observe(
                    &audio,
                    Event::Transcribed { model: recognizer.id().label(), seconds },
                );
            }
            Ok(column(&[transcript], timestamps))
        }
        .boxed()
    }

    fn rate_held(&self, _: u32) -> Option<u32> {
        Some(self.recognizer.rate())
    }

    fn cost(&self) -> Cost {
        Cost::Model { window: self.window }
    }

    fn models(&self) -> Vec<ModelId> {
        [vec![self.recognizer.id().clone()], self.recognizer.helpers()].concat()
    }

    fn load(&self) -> Result<()> {
        self.vad()?;
        self.recognizer.load()
    }
}

/// A row for each transcript. The lists that `timestamps` does not ask for are NULL.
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
    let words = words(rows.iter().flat_map(|row| &row.words));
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
        ("model", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.model)))),
    ])
}
