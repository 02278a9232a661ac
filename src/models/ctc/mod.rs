//! Recognition by wav2vec 2.0 with a CTC head.

mod alphabet;
mod graph;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::Deserialize;

use self::alphabet::{Alphabet, Frame, Word};
use self::graph::Config;
use super::checkpoint::Checkpoint;
use super::graph::{Layers, MatMul};
use super::model::{Loadable, Model, Runner, check_length};
use super::runtime::Tensor;
use super::{Lazy, ModelId, Precision, Silero, Timed, Transcript};
use crate::audio::{RATES, Samples, standardize};
use crate::error::{Error, Result};
use crate::segments::split_at_quietest;
use crate::text::compression_ratio;

/// A clip up to this long is heard whole. Attention costs the square of it, and the models saw nothing longer.
const WHOLE_SECONDS: usize = 40;
const WINDOW_SECONDS: usize = 26;
/// What a window hears on each side of the frames that it gives.
const CONTEXT_SECONDS: usize = 2;
/// What a run takes, mostly for the first convolutions.
const BYTES_PER_SAMPLE: usize = 800;
/// A longer pause between words starts a new segment.
const PAUSE_SECONDS: f64 = 0.5;

/// From `preprocessor_config.json`.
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

pub struct Ctc {
    model: Model,
    config: Config,
    preprocessing: Preprocessing,
    alphabet: Alphabet,
    runner: Lazy<Runner>,
}

impl Ctc {
    pub(super) fn open(model: Model) -> Result<Self> {
        let checkpoint = &model.checkpoint;
        let config = Config::load(checkpoint)?;
        let preprocessing: Preprocessing =
            checkpoint.optional_json("preprocessor_config.json")?.unwrap_or_default();
        if !RATES.contains(&preprocessing.sampling_rate) {
            return Err(Error::invalid(format!("{} has no usable sampling_rate", model.id.name)));
        }
        let alphabet = Alphabet::load(checkpoint, config.pad_token_id)?;
        Ok(Self { model, config, preprocessing, alphabet, runner: Lazy::new() })
    }

    pub fn rate(&self) -> u32 {
        self.preprocessing.sampling_rate
    }

    /// Transcribes `samples` at [`Self::rate`], whose first is at the time `start`. If `silero` is
    /// there, a window in which it hears no speech has no text.
    pub async fn transcribe(
        self: Arc<Self>,
        samples: Arc<dyn Samples>,
        start: f64,
        silero: Option<Arc<Silero>>,
    ) -> Result<Transcript> {
        check_length(samples.count(), self.config.frame_len(), self.rate())?;
        let workers = &self.model.placement.workers;
        let windows = stream::iter(self.cut(samples.as_ref())?).map(|piece| {
            let (ctc, samples, silero) = (Arc::clone(&self), Arc::clone(&samples), silero.clone());
            workers.run(move || ctc.hear(samples.as_ref(), piece, silero.as_deref()))
        });
        let frames: Vec<Frame> = windows.buffered(2 * workers.threads()).try_concat().await?;
        Ok(self.transcript(&self.alphabet.words(&frames), start))
    }

    /// Pieces that start on frames.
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

    /// The frames of `piece`.
    fn hear(
        &self,
        samples: &dyn Samples,
        piece: Range<usize>,
        silero: Option<&Silero>,
    ) -> Result<Vec<Frame>> {
        let hop = self.config.hop();
        let context = (CONTEXT_SECONDS * self.rate() as usize).next_multiple_of(hop);
        let (first, count) = (piece.start.saturating_sub(context), piece.len() / hop);
        let mut window =
            samples.read(first..samples.count().min(piece.end + context))?.into_owned();
        if let Some(silero) = silero.filter(|_| self.rate() == Silero::RATE)
            && !silero.hears_speech(&window)?
        {
            return Ok(vec![Frame { token: self.config.pad_token_id, logprob: 0.0 }; count]);
        }
        if self.preprocessing.do_normalize {
            standardize(&mut window, 1e-7);
        }
        let outputs = self.runner()?.run(
            &[Tensor::lend(&[1, window.len(), 1], &window)?],
            window.len() * BYTES_PER_SAMPLE,
        )?;
        let frames = outputs[0].numbers()?.iter().zip(outputs[1].values::<i64>()?);
        let frames = frames.map(|(&logprob, &token)| Frame { token: token as usize, logprob });
        Ok(frames.skip((piece.start - first) / hop).take(count).collect())
    }

    fn transcript(&self, words: &[Word], start: f64) -> Transcript {
        let time =
            |frame: usize| start + (frame * self.config.hop()) as f64 / f64::from(self.rate());
        let timed = |words: &[Word]| {
            let (first, last) = (words[0].frames.start, words[words.len() - 1].frames.end);
            Timed::new(time(first), time(last), &words.iter().map(|word| &word.text).join(" "))
        };
        let mean = |words: &[Word]| {
            let logprobs =
                words.iter().flat_map(|word| &word.logprobs).map(|&logprob| f64::from(logprob));
            logprobs.clone().sum::<f64>() / logprobs.count() as f64
        };
        let text = words.iter().map(|word| &word.text).join(" ");
        let avg_logprob = (!words.is_empty()).then(|| mean(words));
        Transcript {
            avg_logprob,
            compression_ratio: compression_ratio(&text),
            suspect: avg_logprob.is_some_and(|logprob| logprob < -1.0),
            segments: words
                .chunk_by(|a, b| time(b.frames.start) - time(a.frames.end) <= PAUSE_SECONDS)
                .map(timed)
                .collect(),
            words: words.chunks(1).map(|word| (timed(word), mean(word).exp())).collect(),
            text,
            ..Transcript::default()
        }
    }

    fn runner(&self) -> Result<Arc<Runner>> {
        self.runner.get_or_load(|| self.model.runner(&self.build()?))
    }
}

impl Loadable for Ctc {
    fn id(&self) -> &ModelId {
        &self.model.id
    }

    fn build(&self) -> Result<PathBuf> {
        let matmul = match self.model.placement.precision {
            Precision::Int8 => MatMul::Int8Rows,
            Precision::F16 => MatMul::F16,
            Precision::F32 => MatMul::F32,
        };
        self.model.graph("", Checkpoint::weight_files, |g, weights| {
            self.config.describe(&Layers::new(g, weights, matmul))
        })
    }

    fn load(&self) -> Result<()> {
        self.runner().map(drop)
    }
}
