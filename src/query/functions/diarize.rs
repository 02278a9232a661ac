//! `diarize` and `voices`, which give one result in two shapes.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array, StringArray};
use futures::FutureExt;
use futures::future::BoxFuture;
use itertools::Itertools;

use super::turns;
use super::values::{floats, lists, spans, structure};
use crate::error::{About, Error, Result};
use crate::models::diarizer::{Diarizer, Segmenter};
use crate::models::speaker::{GE2E, SpeakerEncoder};
use crate::nn::{Loadable, ModelId};
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::settings::{Event, Observer, Settings};
use crate::query::udf::{Argument, AudioCall, Body, Cost, Function};
use crate::segments::Segment;
use crate::sources::reference::AudioRef;
use crate::speakers::{Speaker, SpeakerRules, Timeline};

pub const DIARIZE: Function = Function {
    name: "diarize",
    syntax: "diarize(audio [, options])",
    description: "[Who speaks when](speakers.md), as a list of `{tstart, tend, speaker}` in the order of their starts. \
        Turns may overlap. Speakers are `SPEAKER_00` and so on, as they first talk.",
    example: "SELECT key, diarize(audio, {max_speakers: 4}) FROM read_audio('corpus')",
    arguments: &[Argument::Audio],
    constants: &[],
    options: &[
        ("model", "`ge2e`", "What [embeds the voices](speakers.md#models)"),
        ("min_speakers", "1", "Fewer are found only where there is too little speech"),
        ("max_speakers", "none", "The most similar speakers are joined until no more are left"),
        (
            "threshold",
            "the model's",
            "The cosine from which two voices are one speaker. A higher one finds more speakers",
        ),
        ("precision", "`auto`", "`int8`, `f16` or `f32`"),
    ],
    returns: || as_turns(&[], "").data_type().clone(),
    body: Body::Audio(|options, engine, settings| bind(as_turns, options, engine, settings)),
};

pub const VOICES: Function = Function {
    name: "voices",
    syntax: "voices(audio [, options])",
    description: "What `diarize` finds, as a list of `{speaker, seconds, turns, embedding, model}`. `turns` is a list of \
        `{tstart, tend}`. `embedding` is the mean over the speaker's speech, and is NULL for one who never talks alone.",
    example: "SELECT key, unnest(voices(audio))['seconds'] FROM read_audio('corpus')",
    returns: || as_voices(&[], "").data_type().clone(),
    body: Body::Audio(|options, engine, settings| bind(as_voices, options, engine, settings)),
    ..DIARIZE
};

const MAX_SPEAKERS: usize = 10_000;

/// Makes one row of the speakers that the model with this label has told apart.
type Row = fn(&[Speaker], &str) -> ArrayRef;

struct Diarize {
    engine: Arc<Engine>,
    diarizer: Arc<Diarizer>,
    row: Row,
    observer: Option<Arc<dyn Observer>>,
}

fn bind(
    row: Row,
    options: &Options,
    engine: &Arc<Engine>,
    settings: &Settings,
) -> Result<Box<dyn AudioCall>> {
    let fewest = options.count("min_speakers", 1..=MAX_SPEAKERS)?.unwrap_or(1);
    let most = options.count("max_speakers", fewest..=MAX_SPEAKERS)?.unwrap_or(usize::MAX);
    let threshold =
        options.number("threshold", 0.0..=1.0, "from 0 to 1")?.map(|given| given as f32);
    let (loader, precision) = (&engine.models.loader, options.precision()?.or(settings.precision));
    let model = options.text("model")?.unwrap_or(GE2E.name);
    let encoder = SpeakerEncoder::open(loader, model, precision, &settings.pinned)?;
    let threshold = threshold.or(encoder.threshold()).ok_or_else(|| {
        Error::invalid(format!(
            "{model} needs a threshold: the cosine from which two of its vectors are one speaker"
        ))
    })?;
    let segmenter = Segmenter::open(loader, precision, &settings.pinned)?;
    let diarizer =
        Diarizer { segmenter, encoder, rules: SpeakerRules { threshold, count: fewest..=most } };
    Ok(Box::new(Diarize {
        engine: Arc::clone(engine),
        diarizer: Arc::new(diarizer),
        row,
        observer: settings.observer.clone(),
    }))
}

impl AudioCall for Diarize {
    fn evaluate(&self, audio: AudioRef, _: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        let (resolver, diarizer) = (Arc::clone(&self.engine.resolver), Arc::clone(&self.diarizer));
        let (row, observer) = (self.row, self.observer.clone());
        let diarize = move || {
            let samples = resolver.long_samples(&audio, Timeline::RATE)?;
            let mut speakers = diarizer.speakers(&*samples).about(&audio.source.place)?;
            // Resampling rounds the length up.
            let end = audio.stretch.seconds(resolver.info(&audio.source)?.seconds());
            speakers
                .iter_mut()
                .flat_map(|speaker| speaker.turns.last_mut())
                .for_each(|last| last.end = last.end.min(end));
            if let Some(observer) = observer.filter(|_| speakers.is_empty()) {
                observer.observe(&audio, Event::NoSpeech);
            }
            Ok(row(&speakers, diarizer.encoder.id().label()))
        };
        self.engine.workers().run(diarize).boxed()
    }

    fn cost(&self) -> Cost {
        Cost::one_by_one(&self.engine)
    }

    fn models(&self) -> Vec<ModelId> {
        vec![self.diarizer.encoder.id().clone(), self.diarizer.segmenter.id().clone()]
    }

    fn load(&self) -> Result<()> {
        self.diarizer.segmenter.load().and_then(|()| self.diarizer.encoder.load())
    }
}

fn name(number: usize) -> String {
    format!("SPEAKER_{number:02}")
}

fn as_turns(speakers: &[Speaker], _: &str) -> ArrayRef {
    let turns = speakers.iter().enumerate().flat_map(|(number, speaker)| {
        speaker.turns.iter().map(move |&span| (span, Some(name(number))))
    });
    let turns = turns.sorted_by(|(a, _), (b, _)| a.start.total_cmp(&b.start)).collect_vec();
    lists(turns::items(turns.iter()), &[Some(turns.len())])
}

fn as_voices(speakers: &[Speaker], model: &str) -> ArrayRef {
    let turns = || speakers.iter().map(|speaker| &speaker.turns);
    let embeddings = || speakers.iter().map(|speaker| speaker.embedding.as_ref());
    let values = Float32Array::from_iter_values(embeddings().flatten().flatten().copied());
    let items = structure([
        ("speaker", Arc::new(StringArray::from_iter_values((0..speakers.len()).map(name)))),
        ("seconds", floats(turns().map(|own| own.iter().map(Segment::seconds).sum()))),
        (
            "turns",
            lists(spans(turns().flatten()), &turns().map(|own| Some(own.len())).collect_vec()),
        ),
        (
            "embedding",
            lists(Arc::new(values), &embeddings().map(|own| own.map(Vec::len)).collect_vec()),
        ),
        ("model", Arc::new(StringArray::new_repeated(model, speakers.len()))),
    ]);
    lists(items, &[Some(speakers.len())])
}
