//! The graphs, loaded on one device. The CPU and a card are driven by the same calls.

use std::iter::{repeat, repeat_n};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::{Itertools, chain};

use super::graphs::{self, Blueprint};
use super::memory::{Capacity, Memory, Side};
use super::options::{Style, Timestamps};
use super::rules::Rule;
use super::search::Candidate;
use super::vocabulary::Token;
use crate::error::Result;
use crate::models::Lazy;
use crate::models::graph::Type;
use crate::models::runtime::{Output, Place, Purpose, Runtime, Session, Tensor};

pub struct Network {
    pub blueprint: Arc<Blueprint>,
    runtime: Arc<Runtime>,
    folder: PathBuf,
    place: Place,
    encoder: Session,
    decoder: Session,
    reorder: Session,
    opening: Session,
    choice: Session,
    alignment: Lazy<Session>,
    /// A step with more rows runs out of memory, once it is well into the text.
    #[cfg(test)]
    pub rows_that_fit: std::sync::atomic::AtomicUsize,
}

/// Where in a [`Memory`] the text so far is.
pub struct Text {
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
    /// That of each text token.
    pub probabilities: Vec<f32>,
    /// For each text token and then the end of text, how well it matches each frame.
    pub attention: Vec<Vec<f32>>,
}

impl Network {
    pub fn load(
        blueprint: Arc<Blueprint>,
        runtime: Arc<Runtime>,
        folder: &Path,
        place: Place,
    ) -> Result<Self> {
        let session =
            |name| runtime.session(&folder.join(name), place, Purpose::Compute(blueprint.float()));
        Ok(Self {
            encoder: session(graphs::ENCODER)?,
            decoder: session(graphs::DECODER)?,
            reorder: session(graphs::REORDER)?,
            opening: session(graphs::OPENING)?,
            choice: session(graphs::CHOICE)?,
            alignment: Lazy::new(),
            folder: folder.into(),
            blueprint,
            runtime,
            place,
            #[cfg(test)]
            rows_that_fit: usize::MAX.into(),
        })
    }

    fn session(&self, name: &str, purpose: Purpose) -> Result<Session> {
        self.runtime.session(&self.folder.join(name), self.place, purpose)
    }

    pub fn memory(&self, capacity: Capacity) -> Result<Memory> {
        Memory::new(
            Arc::clone(&self.blueprint),
            self.session(graphs::COPY, Purpose::Storage)?,
            capacity,
        )
    }

    /// Writes the keys and values of these windows' `features` into `audio`.
    pub fn encode(&self, features: &[&[f32]], audio: &[Tensor<'_>]) -> Result<()> {
        let (sizes, joined) = (&self.blueprint.sizes, features.concat());
        let frames = features[0].len() / sizes.num_mel_bins;
        let input = Tensor::lend(&[features.len(), sizes.num_mel_bins, frames], &joined)?;
        self.encoder.run([&input], audio.iter().map(Output::Into)).map(drop)
    }

    /// Starts the text of each of `rows` with its share of `tokens`, and scores what follows.
    pub fn prefill(
        &self,
        memory: &Memory,
        audio: &[Tensor<'_>],
        tokens: &[Token],
        rows: usize,
    ) -> Result<(Text, Step)> {
        let text = Text { side: Side::Left, rows, len: tokens.len() / rows };
        let present = memory.text(text.side, rows, text.len)?;
        let step = self.begin(audio, tokens, rows, text.len - 1..text.len, Some(&present))?;
        Ok((text, step))
    }

    /// Gives each row one more token, after the text of its parent among the rows of the last step.
    pub fn step(
        &self,
        memory: &Memory,
        audio: &[Tensor<'_>],
        text: &mut Text,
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
                (memory.text(text.side, text.rows, text.len)?, integers(parents.iter().copied()));
            text.side = text.side.other();
            let (parents, new) =
                (Tensor::lend(&[rows], &parents)?, memory.text(text.side, rows, text.len)?);
            self.reorder.run(chain!([&parents], &old), new.iter().map(Output::Into))?;
        }
        let (past, position) = (memory.text(text.side, rows, text.len)?, text.len);
        *text = Text { side: text.side.other(), rows, len: position + 1 };
        let present = memory.text(text.side, rows, text.len)?;
        self.decode(
            &chain!(audio, &past).collect_vec(),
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
        audio: &[Tensor<'_>],
        tokens: &[Token],
        rows: usize,
        scored: Range<usize>,
        present: Option<&[Tensor<'_>]>,
    ) -> Result<Step> {
        let nothing = Tensor::empty(self.blueprint.float(), &self.blueprint.text_shape(rows, 0))?;
        let caches = chain!(audio, repeat_n(&nothing, audio.len())).collect_vec();
        self.decode(&caches, tokens, 0..tokens.len() / rows, scored, present)
    }

    /// Without a place for the `present` keys and values of the text, they are dropped.
    fn decode(
        &self,
        caches: &[&Tensor<'_>],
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
        let mut outputs = self.decoder.run(chain!(&inputs, caches.iter().copied()), places)?;
        let logits = outputs.remove(outputs.len() - 1);
        Ok(Step {
            queries: outputs.split_off(outputs.len() - self.blueprint.aligned.len()),
            logits,
        })
    }

    /// For each of `windows`, the log probabilities of no speech and then of each language.
    pub fn open(&self, audio: &[Tensor<'_>], windows: usize) -> Result<Vec<Vec<f32>>> {
        let tokens = vec![self.blueprint.vocabulary.start; windows];
        let step = self.begin(audio, &tokens, windows, 0..1, None)?;
        let outputs = self.opening.run([&step.logits], [Output::Host])?;
        let logprobs = outputs[0].numbers()?;
        Ok(logprobs.chunks(logprobs.len() / windows).map(Vec::from).collect())
    }

    /// The best next tokens that each row's rule allows, row after row.
    pub fn choose(&self, step: &Step, rules: &[Rule], style: &Style) -> Result<Vec<Candidate>> {
        let bans = rules.iter().map(|rule| rule.ban as i64).collect_vec();
        let earliest = rules.iter().map(|rule| rule.ticks.start as f32).collect_vec();
        let latest = rules.iter().map(|rule| rule.ticks.end as f32 - 1.0).collect_vec();
        let lead = [if style.timestamps == Timestamps::None { f32::INFINITY } else { 0.0 }];
        let count = [style.strategy.candidates() as i64];
        let inputs = [
            Tensor::lend(&[rules.len()], &bans)?,
            Tensor::lend(&[rules.len(), 1], &earliest)?,
            Tensor::lend(&[rules.len(), 1], &latest)?,
            Tensor::lend(&[1], &lead)?,
            Tensor::lend(&[1], &count)?,
        ];
        let outputs = self.choice.run(chain!([&step.logits], &inputs), [Output::Host; 2])?;
        let candidates = outputs[0].numbers()?.iter().zip(outputs[1].values::<i64>()?);
        Ok(candidates
            .map(|(&logprob, &token)| Candidate { token: token as Token, logprob })
            .collect())
    }

    /// Aligns `text`, which follows the tokens of its `task`, with the first `frames` of one window.
    pub fn align(
        &self,
        audio: &[Tensor<'_>],
        task: &[Token],
        text: &[Token],
        frames: usize,
    ) -> Result<Alignment> {
        let Blueprint { vocabulary, aligned, sizes, .. } = &*self.blueprint;
        // A token is scored, and attends to its sound, at the position before its own.
        let first = task.len() - 1;
        let all = [task, text, &[vocabulary.end]].concat();
        let step = self.begin(audio, &all, 1, first..first + text.len(), None)?;

        let frames = frames.clamp(4, sizes.max_source_positions);
        let (tokens, limit) =
            (text.iter().map(|&token| i64::from(token)).collect_vec(), [frames as i64]);
        let inputs = [Tensor::lend(&[text.len(), 1], &tokens)?, Tensor::lend(&[1], &limit)?];
        let layers = aligned.iter().zip(&step.queries);
        let layers = layers.flat_map(|(aligned, queries)| [queries, &audio[2 * aligned.layer]]);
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
