//! The graphs, loaded on one device. The CPU and a GPU are driven by the same calls.

use std::iter::repeat;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::{Itertools, chain};

use super::constraint::Constraint;
use super::graphs::{self, GraphConfig};
use super::kv_cache::{CacheSize, KvCache, Side};
use super::search::Candidate;
use super::settings::{DecoderSettings, Window};
use super::tokens::Token;
use crate::error::Result;
use crate::models::asr::Timestamps;
use crate::nn::Lazy;
use crate::nn::graph::Type;
use crate::nn::runtime::{Output, Provider, Purpose, Runtime, Session, Tensor};

/// Whisper's graphs, as sessions on one device.
pub struct Network {
    pub config: Arc<GraphConfig>,
    runtime: Arc<Runtime>,
    folder: PathBuf,
    provider: Provider,
    encoder: Session,
    decoder: Session,
    reorder: Session,
    detection: Session,
    choice: Session,
    timed_choice: Lazy<Session>,
    alignment: Lazy<Session>,
    /// A step with more rows runs out of memory, once it is well into the text.
    #[cfg(test)]
    pub rows_that_fit: std::sync::atomic::AtomicUsize,
}

/// The encoded audio of the windows that are being decoded.
pub struct Audio<'a> {
    /// Each layer's keys and then values.
    pub tensors: Vec<Tensor<'a>>,
    /// The number of each window's positions.
    pub lengths: Vec<i64>,
}

/// Where in a [`KvCache`] the text so far is.
pub struct TextState {
    side: Side,
    rows: usize,
    len: usize,
}

/// What a step of the decoder leaves on the device.
pub struct Step {
    queries: Vec<Tensor<'static>>,
    logits: Tensor<'static>,
}

/// How a known text lies in a window.
pub struct Alignment {
    /// The probability of each text token.
    pub probabilities: Vec<f32>,
    /// For each text token and then the end of text, how well it matches each frame.
    pub attention: Vec<Vec<f32>>,
}

impl Network {
    pub fn load(
        config: Arc<GraphConfig>,
        runtime: Arc<Runtime>,
        folder: &Path,
        provider: Provider,
    ) -> Result<Self> {
        let session =
            |name| runtime.session(&folder.join(name), provider, Purpose::Compute(config.float()));
        Ok(Self {
            encoder: session(graphs::ENCODER)?,
            decoder: session(graphs::DECODER)?,
            reorder: session(graphs::REORDER)?,
            detection: session(graphs::DETECTION)?,
            choice: session(graphs::CHOICE)?,
            timed_choice: Lazy::new(),
            alignment: Lazy::new(),
            folder: folder.into(),
            config,
            runtime,
            provider,
            #[cfg(test)]
            rows_that_fit: usize::MAX.into(),
        })
    }

    fn session(&self, name: &str, purpose: Purpose) -> Result<Session> {
        self.runtime.session(&self.folder.join(name), self.provider, purpose)
    }

    /// Allocates a cache on this device.
    pub fn new_cache(&self, size: CacheSize) -> Result<KvCache> {
        KvCache::new(Arc::clone(&self.config), self.session(graphs::COPY, Purpose::Storage)?, size)
    }

    /// Writes the keys and values of these `windows`, which have the same positions, into `audio`.
    pub fn encode(&self, windows: &[&Window], audio: &[Tensor<'_>]) -> Result<()> {
        let (positions, bands) = (windows[0].positions, self.config.dims.num_mel_bins);
        let features = windows.iter().map(|window| &*window.features).collect_vec().concat();
        let features = Tensor::lend(&[windows.len(), bands, positions.frames()], &features)?;
        let thinning = self.config.thins().then(|| positions.inputs());
        let thinning: Vec<_> = thinning
            .iter()
            .flatten()
            .map(|input| Tensor::lend(&[input.len()], input))
            .try_collect()?;
        self.encoder.run(chain!([&features], &thinning), audio.iter().map(Output::Into)).map(drop)
    }

    /// Starts the text of each of `rows` with its share of `tokens`, and scores what follows.
    pub fn prefill(
        &self,
        cache: &KvCache,
        audio: &Audio<'_>,
        tokens: &[Token],
        rows: usize,
    ) -> Result<(TextState, Step)> {
        let text = TextState { side: Side::Left, rows, len: tokens.len() / rows };
        let present = cache.text(text.side, rows, text.len)?;
        let step = self.begin(audio, tokens, rows, text.len - 1..text.len, Some(&present))?;
        Ok((text, step))
    }

    /// Gives each row one more token, after the text of its parent among the rows of the last step.
    pub fn step(
        &self,
        cache: &KvCache,
        audio: &Audio<'_>,
        text: &mut TextState,
        tokens: &[Token],
        parents: &[usize],
    ) -> Result<Step> {
        let rows = parents.len();
        #[cfg(test)]
        if text.len > 16 && rows > self.rows_that_fit.load(std::sync::atomic::Ordering::Relaxed) {
            self.decoder.buffer(Type::U8, 1 << 60)?;
        }
        if !parents.iter().copied().eq(0..rows) {
            let (old, parents) =
                (cache.text(text.side, text.rows, text.len)?, integers(parents.iter().copied()));
            text.side = text.side.other();
            let (parents, new) =
                (Tensor::lend(&[rows], &parents)?, cache.text(text.side, rows, text.len)?);
            self.reorder.run(chain!([&parents], &old), new.iter().map(Output::Into))?;
        }
        let (past, position) = (cache.text(text.side, rows, text.len)?, text.len);
        *text = TextState { side: text.side.other(), rows, len: position + 1 };
        let present = cache.text(text.side, rows, text.len)?;
        self.decode(
            (audio, &past.iter().collect_vec()),
            tokens,
            position..position + 1,
            0..1,
            Some(&present),
        )
    }

    /// Decodes the first tokens of `rows` rows. Several tokens never follow a past, which keeps to
    /// the two cases that every attention kernel is made for.
    fn begin(
        &self,
        audio: &Audio<'_>,
        tokens: &[Token],
        rows: usize,
        scored: Range<usize>,
        present: Option<&[Tensor<'_>]>,
    ) -> Result<Step> {
        let nothing = Tensor::empty(self.config.float(), &self.config.text_shape(rows, 0))?;
        self.decode(
            (audio, &vec![&nothing; audio.tensors.len()]),
            tokens,
            0..tokens.len() / rows,
            scored,
            present,
        )
    }

    /// Runs the decoder. The text's new keys and values go to `present`, or without it are dropped.
    fn decode(
        &self,
        (audio, past): (&Audio<'_>, &[&Tensor<'_>]),
        tokens: &[Token],
        positions: Range<usize>,
        scored: Range<usize>,
        present: Option<&[Tensor<'_>]>,
    ) -> Result<Step> {
        let tokens = tokens.iter().map(|&token| i64::from(token)).collect_vec();
        let (positions, scored) = (integers(positions), integers(scored));
        let inputs = [
            Tensor::lend(&[tokens.len() / positions.len(), positions.len()], &tokens)?,
            Tensor::lend(&[positions.len()], &positions)?,
            Tensor::lend(&[scored.len()], &scored)?,
        ];
        let places =
            chain!(present.unwrap_or_default().iter().map(Output::Into), repeat(Output::Device));
        let lengths = self
            .config
            .thins()
            .then(|| Tensor::lend(&[audio.lengths.len()], &audio.lengths))
            .transpose()?;
        let inputs = chain!(&inputs, &lengths, &audio.tensors, past.iter().copied());
        let mut outputs = self.decoder.run(inputs, places)?;
        let logits = outputs.remove(outputs.len() - 1);
        Ok(Step { queries: outputs.split_off(outputs.len() - self.config.aligned.len()), logits })
    }

    /// For each window, the log probabilities of no speech and then of each language.
    pub fn detect(&self, audio: &Audio<'_>) -> Result<Vec<Vec<f32>>> {
        let windows = audio.lengths.len();
        let tokens = vec![self.config.vocabulary.start; windows];
        let step = self.begin(audio, &tokens, windows, 0..1, None)?;
        let outputs = self.detection.run([&step.logits], [Output::Host])?;
        let logprobs = outputs[0].numbers()?;
        Ok(logprobs.chunks(logprobs.len() / windows).map(Vec::from).collect())
    }

    /// The best next tokens that each row's constraint allows, row after row.
    pub fn choose(
        &self,
        step: &Step,
        constraints: &[Constraint],
        settings: &DecoderSettings,
    ) -> Result<Vec<Candidate>> {
        let suppressed =
            constraints.iter().map(|constraint| constraint.suppress as i64).collect_vec();
        let (rows, count) = (constraints.len(), [settings.strategy.candidates() as i64]);
        let (suppressed, count) =
            (Tensor::lend(&[rows], &suppressed)?, Tensor::lend(&[1], &count)?);
        let outputs = if settings.timestamps == Timestamps::None {
            self.choice.run([&step.logits, &suppressed, &count], [Output::Host; 2])?
        } else {
            let ticks = constraints
                .iter()
                .map(|Constraint { ticks, .. }| (ticks.start as f32, ticks.end as f32 - 1.0));
            let (earliest, latest) = ticks.unzip();
            let (earliest, latest) =
                (Tensor::new(&[rows, 1], earliest)?, Tensor::new(&[rows, 1], latest)?);
            let load = || self.session(graphs::TIMED_CHOICE, Purpose::Compute(Type::F32));
            let inputs = [&step.logits, &suppressed, &earliest, &latest, &count];
            self.timed_choice.get_or_load(load)?.run(inputs, [Output::Host; 2])?
        };
        let candidates = outputs[0].numbers()?.iter().zip(outputs[1].values::<i64>()?);
        Ok(candidates
            .map(|(&logprob, &token)| Candidate { token: token as Token, logprob })
            .collect())
    }

    /// Aligns `text`, which follows the tokens of its `task`, with the first `frames` of one window.
    pub fn align(
        &self,
        audio: &Audio<'_>,
        task: &[Token],
        text: &[Token],
        frames: usize,
    ) -> Result<Alignment> {
        let GraphConfig { vocabulary, aligned, dims, .. } = &*self.config;
        // A token is scored, and attends to its sound, at the position before its own.
        let first = task.len() - 1;
        let all = [task, text, &[vocabulary.end]].concat();
        let step = self.begin(audio, &all, 1, first..first + text.len(), None)?;

        let frames = frames.clamp(4, dims.max_source_positions);
        let (tokens, limit) =
            (text.iter().map(|&token| i64::from(token)).collect_vec(), [frames as i64]);
        let inputs = [Tensor::lend(&[text.len(), 1], &tokens)?, Tensor::lend(&[1], &limit)?];
        let layers = aligned.iter().zip(&step.queries);
        let layers =
            layers.flat_map(|(aligned, queries)| [queries, &audio.tensors[2 * aligned.layer]]);
        let load = || self.session(graphs::ALIGNMENT, Purpose::Compute(Type::F32));
        let session = self.alignment.get_or_load(load)?;
        let outputs = session.run(chain!([&step.logits], &inputs, layers), [Output::Host; 2])?;
        let attention = outputs[1].numbers()?.chunks(frames).skip(first).take(text.len() + 1);
        Ok(Alignment {
            probabilities: outputs[0].numbers()?.into(),
            attention: attention.map(Vec::from).collect(),
        })
    }
}

fn integers(values: impl Iterator<Item = usize>) -> Vec<i64> {
    values.map(|value| value as i64).collect()
}
