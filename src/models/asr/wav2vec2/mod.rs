//! Recognition by wav2vec 2.0 with a CTC head.

mod alphabet;
mod graph;

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;
use serde::Deserialize;

use self::alphabet::{Alphabets, Frame};
use self::graph::{Config, Task};
use super::languages::UNDETERMINED;
use super::words::{self, Word};
use super::{CtcModel, DecodeOptions, Recognizer, TranscribeRequest, Transcript};
use crate::align::{Alphabet, Frames, Letters};
use crate::audio::{RATES, Samples, standardize};
use crate::error::{Error, Result};
use crate::models::family::{Family, Open};
use crate::models::silero::Silero;
use crate::nn::graph::{Arithmetic, Layers, Workload};
use crate::nn::runtime::Tensor;
use crate::nn::{Checkpoint, GraphRunner, Lazy, Loadable, ModelId, PlacedModel, check_length};
use crate::segments::split_at_quietest;

pub const FAMILY: Family = Family {
    name: "wav2vec2",
    short_names: &[],
    includes: |checkpoint| checkpoint.has_model_type("wav2vec2"),
    open: Open::Recognizer(|model| Ok(Arc::new(Wav2Vec2::open(model)?))),
};

/// A clip up to this long is run whole. Attention costs the square of it, and the models were
/// trained on nothing longer.
const WHOLE_SECONDS: usize = 40;
/// The longest piece of a clip that is not run whole.
const WINDOW_SECONDS: usize = 26;
/// The context that a piece is run with, on each side.
const CONTEXT_SECONDS: usize = 2;
/// The memory that a run takes, mostly for the first convolutions.
const BYTES_PER_SAMPLE: usize = 800;
/// A longer pause between words starts a new segment.
const PAUSE_SECONDS: f64 = 0.5;

/// The settings in `preprocessor_config.json`.
#[derive(Deserialize)]
#[serde(default)]
struct Preprocessing {
    sampling_rate: u32,
    do_normalize: bool,
}

impl Default for Preprocessing {
    fn default() -> Self {
        Self { sampling_rate: 16_000, do_normalize: true }
    }
}

struct Wav2Vec2 {
    model: PlacedModel,
    config: Config,
    preprocessing: Preprocessing,
    alphabets: Alphabets,
    /// The variants that have been asked for.
    variants: Mutex<HashMap<VariantKey, Arc<Variant>>>,
}

/// An adapter, if the model has any, and a task.
type VariantKey = (Option<String>, Task);

/// The model with one language's adapter and letters, or as it is if it has no adapters.
struct Variant {
    adapter: Option<String>,
    task: Task,
    letters: Arc<Letters>,
    runner: Lazy<GraphRunner>,
}

impl Wav2Vec2 {
    fn open(model: PlacedModel) -> Result<Self> {
        let checkpoint = &model.checkpoint;
        let config = Config::load(checkpoint)?;
        let preprocessing: Preprocessing =
            checkpoint.optional_json("preprocessor_config.json")?.unwrap_or_default();
        if !RATES.contains(&preprocessing.sampling_rate) {
            return Err(Error::invalid(format!("{} has no usable sampling_rate", model.id.name)));
        }
        let alphabets = Alphabets::load(checkpoint, config.pad_token_id)?;
        Ok(Self { model, config, preprocessing, alphabets, variants: Mutex::default() })
    }

    fn variant(&self, language: Option<&str>, task: Task) -> Result<Arc<Variant>> {
        // Only on earrow's kernels do the two differ.
        let task =
            if self.model.arithmetic == Arithmetic::Int8Packed { task } else { Task::Recognition };
        let adapter = self.alphabets.adapter(language)?.map(String::from);
        let mut variants = self.variants.lock();
        let variant = variants.entry((adapter.clone(), task)).or_insert_with(|| {
            let letters = Arc::new(self.alphabets.letters(adapter.as_deref()));
            Arc::new(Variant { adapter, task, letters, runner: Lazy::new() })
        });
        Ok(Arc::clone(variant))
    }

    /// Cuts a clip at its quietest points, into pieces that start on frames.
    fn cut(&self, samples: &dyn Samples) -> Result<Vec<Range<usize>>> {
        let (second, hop) = (self.rate() as usize, self.config.hop());
        let longest =
            if samples.count() > WHOLE_SECONDS * second { WINDOW_SECONDS } else { WHOLE_SECONDS };
        let pieces = split_at_quietest(
            0..samples.count(),
            longest * second,
            &samples.energies(0..samples.count(), 4 * hop)?,
            4 * hop,
        );
        let starts = pieces.into_iter().map(|piece| piece.start / hop * hop);
        Ok(starts.chain([samples.count()]).tuple_windows().map(|(start, end)| start..end).collect())
    }

    /// The frames of `piece`, or `None` if `vad` finds no speech there.
    fn frames_of(
        &self,
        variant: &Variant,
        samples: &dyn Samples,
        piece: Range<usize>,
        vad: Option<&Silero>,
    ) -> Result<Option<Frames>> {
        let hop = self.config.hop();
        let context = (CONTEXT_SECONDS * self.rate() as usize).next_multiple_of(hop);
        let first = piece.start.saturating_sub(context);
        let mut window =
            samples.read(first..samples.count().min(piece.end + context))?.into_owned();
        if let Some(vad) = vad.filter(|_| self.rate() == Silero::RATE)
            && !vad.has_speech(&window)?
        {
            return Ok(None);
        }
        if self.preprocessing.do_normalize {
            standardize(&mut window, 1e-7);
        }
        let (runner, len) = (self.runner(variant)?, window.len());
        let outputs =
            runner.run(vec![Tensor::new(&[1, len, 1], window)?], len * BYTES_PER_SAMPLE)?;
        let (logprobs, tokens) = (outputs[0].numbers()?, outputs[0].width());
        let own = logprobs.chunks(tokens).skip((piece.start - first) / hop).take(piece.len() / hop);
        Ok(Some(Frames::new(own.flatten().copied().collect(), tokens, self.seconds(hop))))
    }

    /// Each piece of the request's clip, with its [frames](Self::frames_of).
    fn pieces(
        self: Arc<Self>,
        variant: Arc<Variant>,
        request: &TranscribeRequest,
    ) -> Result<impl Stream<Item = Result<(Range<usize>, Option<Frames>)>> + use<>> {
        let TranscribeRequest { samples, vad, .. } = request.clone();
        let (pieces, workers) = (self.cut(samples.as_ref())?, self.model.workers.clone());
        let under_way = 2 * workers.threads();
        let run = move |piece: Range<usize>| {
            let (model, variant) = (Arc::clone(&self), Arc::clone(&variant));
            let (samples, vad) = (Arc::clone(&samples), vad.clone());
            workers.run(move || {
                let frames = model.frames_of(&variant, &*samples, piece.clone(), vad.as_deref())?;
                Ok((piece, frames))
            })
        };
        Ok(stream::iter(pieces).map(run).buffered(under_way))
    }

    fn seconds(&self, samples: usize) -> f64 {
        samples as f64 / f64::from(self.rate())
    }

    fn transcript(&self, words: &[Word], start: f64) -> Transcript {
        let time = |frame: usize| start + self.seconds(frame * self.config.hop());
        let transcript = words::transcript(words, time, |_, pause| pause > PAUSE_SECONDS);
        let suspect = transcript.avg_logprob.is_some_and(|logprob| logprob < -1.0);
        Transcript { suspect, model: self.model.id.label().into(), ..transcript }
    }

    fn runner(&self, variant: &Variant) -> Result<Arc<GraphRunner>> {
        variant.runner.get_or_load(|| GraphRunner::load(&self.model, &self.graph(variant)?))
    }

    /// A model with adapters is not loaded yet, but for each language as that comes.
    fn load_for(&self, task: Task) -> Result<()> {
        match self.config.adapter_attn_dim {
            Some(_) => Ok(()),
            None => self.runner(&*self.variant(None, task)?).map(drop),
        }
    }

    /// The file of the graph of `variant`, which is built if it is not there.
    fn graph(&self, variant: &Variant) -> Result<PathBuf> {
        let adapter = variant.adapter.as_deref().filter(|_| self.config.adapter_attn_dim.is_some());
        let weights = |checkpoint: &Checkpoint| {
            let own = adapter.map(|language| checkpoint.adapter_file(language)).transpose()?;
            Ok(checkpoint.weight_files()?.into_iter().chain(own).collect())
        };
        let suffix = adapter.map(|language| format!("-{}", language.replace(['/', '\\'], "_")));
        let suffix = suffix.unwrap_or_default()
            + if variant.task == Task::Alignment { "-align" } else { "" };
        let matmul = self.model.arithmetic.matmul(Workload::ManyRows);
        self.model.cached_graph(&suffix, weights, |g, weights| {
            self.config.describe(&Layers::new(g, weights, matmul), variant.task)
        })
    }
}

impl Recognizer for Wav2Vec2 {
    fn kind(&self) -> &'static str {
        "a CTC model"
    }

    fn rate(&self) -> u32 {
        self.preprocessing.sampling_rate
    }

    fn options(&self) -> &'static [&'static str] {
        &["language", "timestamps", "speech_check"]
    }

    fn check(&self, options: &DecodeOptions) -> Result<()> {
        self.alphabets.adapter(options.given_language()).map(drop)
    }

    fn ctc(self: Arc<Self>) -> Option<Arc<dyn CtcModel>> {
        Some(self)
    }

    fn clips_under_way(&self, _: &DecodeOptions, _: Option<usize>) -> Result<usize> {
        Ok(GraphRunner::clips_under_way(&self.model.workers))
    }

    fn transcribe(
        self: Arc<Self>,
        request: TranscribeRequest,
    ) -> BoxFuture<'static, Result<Transcript>> {
        async move {
            check_length(request.samples.count(), self.config.frame_len(), self.rate())?;
            let given = request.options.given_language();
            let (variant, hop) = (self.variant(given, Task::Recognition)?, self.config.hop());
            let blank = (variant.letters.blank(), 0.0);
            let best = |(piece, frames): (Range<usize>, Option<Frames>)| -> Vec<Frame> {
                frames.map_or_else(
                    || vec![blank; piece.len() / hop],
                    |frames| frames.best().collect(),
                )
            };
            let pieces = Arc::clone(&self).pieces(Arc::clone(&variant), &request)?;
            let words = alphabet::words(&variant.letters, &pieces.map_ok(best).try_concat().await?);
            let language = given.or(variant.adapter.as_deref()).unwrap_or(UNDETERMINED).into();
            Ok(Transcript { language, ..self.transcript(&words, request.start) })
        }
        .boxed()
    }
}

impl CtcModel for Wav2Vec2 {
    fn alphabet(&self, language: Option<&str>) -> Result<Arc<dyn Alphabet>> {
        Ok(Arc::clone(&self.variant(language, Task::Alignment)?.letters) as _)
    }

    fn load_for_alignment(&self) -> Result<()> {
        self.load_for(Task::Alignment)
    }

    fn hop(&self) -> usize {
        self.config.hop()
    }

    fn frames(self: Arc<Self>, request: TranscribeRequest) -> BoxFuture<'static, Result<Frames>> {
        async move {
            let (variant, mut all) = (
                self.variant(request.options.given_language(), Task::Alignment)?,
                Frames::default(),
            );
            if request.samples.count() >= self.config.frame_len() {
                let mut pieces = std::pin::pin!(Arc::clone(&self).pieces(variant, &request)?);
                while let Some((piece, frames)) = pieces.try_next().await? {
                    frames
                        .into_iter()
                        .for_each(|frames| all.append(frames, self.seconds(piece.start)));
                }
            }
            Ok(all)
        }
        .boxed()
    }
}

impl Loadable for Wav2Vec2 {
    fn id(&self) -> &ModelId {
        &self.model.id
    }

    fn build(&self) -> Result<PathBuf> {
        self.graph(&*self.variant(None, Task::Alignment)?)?;
        self.graph(&*self.variant(None, Task::Recognition)?)
    }

    fn load(&self) -> Result<()> {
        self.load_for(Task::Recognition)
    }
}
