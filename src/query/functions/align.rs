use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use futures::FutureExt;
use futures::future::BoxFuture;
use itertools::Itertools;

use super::values::{floats, lists, structure, words};
use crate::align::{AlignedWord, Alignment};
use crate::error::{About, ErrorKind, Result};
use crate::models::asr::{AlignRequest, Aligner, DecodeOptions, TimedText, TranscribeRequest};
use crate::nn::ModelId;
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::settings::Settings;
use crate::query::udf::{Argument, AudioCall, Body, Cost, Function, SECOND_ARGUMENT};
use crate::sources::reference::AudioRef;

pub const ALIGN: Function = Function {
    name: "align",
    syntax: "align(audio, text [, options])",
    description: "`{words, score}`: each word of the text as it was typed, in a list of `{tstart, tend, word, probability}`, \
        and from 0 to 1 how well the text fits. See [Alignment](align.md#a-clip-and-its-transcript).",
    example: "SELECT key, align(audio, text)['score'] AS score FROM read_audio('corpus') ORDER BY score",
    arguments: &[Argument::Audio, Argument::Text],
    constants: &[],
    options: &[
        (
            "model",
            "`auto`",
            "A CTC checkpoint, or any other recogniser. `auto` goes [by the language](align.md#models)",
        ),
        ("language", "`auto`", "A code or a name. It may be a column"),
        ("precision", "`auto`", "`int8`, `f16` or `f32`"),
        (
            "tstart",
            "its place in the file",
            "The time at which the audio starts. It may be a column",
        ),
    ],
    returns: || row(&Alignment { words: Vec::new(), score: 0.0 }, 0.0).data_type().clone(),
    body: Body::Audio(bind),
};

struct Align {
    engine: Arc<Engine>,
    aligner: Arc<Aligner>,
    /// The query's language, of which a row may have its own.
    options: DecodeOptions,
    models: Vec<ModelId>,
    batch_size: Option<usize>,
    /// The rows that are kept under way.
    window: usize,
    /// The start time of a row that has none of its own.
    tstart: Option<f64>,
}

fn bind(
    options: &Options,
    engine: &Arc<Engine>,
    settings: &Settings,
) -> Result<Box<dyn AudioCall>> {
    let name = options.text("model")?.filter(|name| !name.eq_ignore_ascii_case("auto"));
    let precision = options.precision()?.or(settings.precision);
    let aligner = engine.models.aligner(name, precision, &settings.pinned)?;
    let language = options.text("language")?.unwrap_or(&settings.language).into();
    let decoding = DecodeOptions { language, ..Default::default() };
    aligner.check(&decoding)?;
    Ok(Box::new(Align {
        engine: Arc::clone(engine),
        models: aligner.models(&decoding)?,
        window: aligner.clips_under_way(settings.batch_size)?,
        aligner: Arc::new(aligner),
        options: decoding,
        batch_size: settings.batch_size,
        tstart: options.seconds("tstart")?,
    }))
}

impl Align {
    /// The text, the options and the start time of one row, unless its text is NULL.
    fn of_row(
        &self,
        audio: &AudioRef,
        row: &Options,
    ) -> Result<Option<(Arc<str>, DecodeOptions, f64)>> {
        let Some(text) = row.text(SECOND_ARGUMENT)? else { return Ok(None) };
        let mut options = self.options.clone();
        if let Some(language) = row.text("language")? {
            options.language = language.into();
            // The query's own language has been checked, so it is the row that is wrong.
            self.aligner.check(&options).map_err(|error| error.with_kind(ErrorKind::Data))?;
        }
        let start = row.seconds("tstart")?.or(self.tstart).unwrap_or(audio.stretch.start);
        Ok(Some((text.into(), options, start)))
    }
}

impl AudioCall for Align {
    fn evaluate(&self, audio: AudioRef, given: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        let (given, batch_size) = (self.of_row(&audio, given), self.batch_size);
        let (aligner, vad) = (Arc::clone(&self.aligner), self.engine.models.silero());
        let (resolver, workers) =
            (Arc::clone(&self.engine.resolver), self.engine.workers().clone());
        async move {
            let Some((text, options, start)) = given.about(&audio.source.place)? else {
                return Ok(new_null_array(&(ALIGN.returns)(), 1));
            };
            let (source, rate, max_bytes) =
                (audio.clone(), aligner.rate(), resolver.budget().clips());
            let samples = workers.run(move || resolver.long_samples(&source, rate)).await?;
            let clip =
                TranscribeRequest { samples, start: 0.0, options, batch_size, vad: Some(vad?) };
            let found = aligner.align(AlignRequest { clip, text, max_bytes }).await;
            Ok(row(&found.about(&audio.source.place)?, start))
        }
        .boxed()
    }

    fn rate_held(&self, _: u32) -> Option<u32> {
        Some(self.aligner.rate())
    }

    fn cost(&self) -> Cost {
        Cost::Model { window: self.window }
    }

    fn models(&self) -> Vec<ModelId> {
        self.models.clone()
    }

    fn load(&self) -> Result<()> {
        self.engine.models.silero()?;
        self.aligner.load(&self.options)
    }
}

/// The row for an `alignment` of a clip that begins at `start`.
fn row(alignment: &Alignment, start: f64) -> ArrayRef {
    let timed = |AlignedWord { text, seconds, probability }: &AlignedWord| {
        (TimedText::new(start + seconds.start, start + seconds.end, text), *probability)
    };
    let timed = alignment.words.iter().map(timed).collect_vec();
    structure([
        ("words", lists(words(timed.iter()), &[Some(timed.len())])),
        ("score", floats([alignment.score])),
    ])
}
