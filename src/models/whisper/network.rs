//! The graphs, loaded on one device. The CPU and a card are driven by the same calls.

use std::iter::repeat;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::{Itertools, chain};

use super::graphs::{self, Blueprint};
use super::memory::Memory;
use super::options::{Style, Timestamps};
use super::rules::Rule;
use super::search::Candidate;
use super::vocabulary::Token;
use crate::error::{Error, Result};
use crate::models::Lazy;
use crate::models::runtime::{Output, Place, Runtime, Session, Tensor};

pub struct Network {
    pub blueprint: Arc<Blueprint>,
    runtime: Arc<Runtime>,
    folder: PathBuf,
    place: Place,
    encoder: Session,
    decoder: Session,
    opening: Session,
    choice: Session,
    alignment: Lazy<Session>,
    /// A step with more rows runs out of memory, once it is well into the text.
    #[cfg(test)]
    pub rows_that_fit: std::sync::atomic::AtomicUsize,
}

/// Each layer's keys and values of the text so far.
#[derive(Default)]
pub struct Text {
    tensors: Vec<Tensor<'static>>,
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
        let session = |name| runtime.session(&folder.join(name), place);
        Ok(Self {
            encoder: session(graphs::ENCODER)?,
            decoder: session(graphs::DECODER)?,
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

    pub fn memory(&self, capacity: usize) -> Result<Memory> {
        let copier = self.runtime.session(&self.folder.join(graphs::COPY), self.place)?;
        Memory::new(copier, self.blueprint.float(), self.blueprint.audio_shapes(), capacity)
    }

    /// Writes the keys and values of these windows' `features` into `audio`.
    pub fn encode(&self, features: &[&[f32]], audio: &[Tensor<'_>]) -> Result<()> {
        let (sizes, joined) = (&self.blueprint.sizes, features.concat());
        let input = Tensor::lend(&[features.len(), sizes.num_mel_bins, sizes.frames()], &joined)?;
        self.encoder.run([&input], audio.iter().map(Output::Into)).map(drop)
    }

    /// Starts `rows` rows that have no text yet, and scores what follows `scored` of their `tokens`.
    pub fn begin(
        &self,
        audio: &[Tensor<'_>],
        tokens: &[Token],
        rows: usize,
        scored: Range<usize>,
    ) -> Result<(Text, Step)> {
        let sizes = &self.blueprint.sizes;
        let shape = [1, sizes.decoder_attention_heads, 0, sizes.head_width()];
        let nothing = audio.iter().map(|_| Tensor::empty(self.blueprint.float(), &shape));
        let mut text = Text { tensors: nothing.try_collect()?, len: 0 };
        let step = self.decode(audio, &mut text, tokens, &vec![0; rows], scored)?;
        Ok((text, step))
    }

    /// Gives each row one more token, after the text of its parent among the rows of the last step.
    pub fn step(
        &self,
        audio: &[Tensor<'_>],
        text: &mut Text,
        tokens: &[Token],
        parents: &[usize],
    ) -> Result<Step> {
        #[cfg(test)]
        if text.len > 16
            && tokens.len() > self.rows_that_fit.load(std::sync::atomic::Ordering::Relaxed)
        {
            self.memory(1 << 36)?;
        }
        self.decode(audio, text, tokens, parents, 0..1)
    }

    /// Several tokens at once only ever follow an empty text, so no kernel has to offset a causal mask.
    fn decode(
        &self,
        audio: &[Tensor<'_>],
        text: &mut Text,
        tokens: &[Token],
        parents: &[usize],
        scored: Range<usize>,
    ) -> Result<Step> {
        let (rows, new) = (parents.len(), tokens.len() / parents.len());
        let tokens = tokens.iter().map(|&token| i64::from(token)).collect_vec();
        let positions = integers(text.len..text.len + new);
        let (parents, scored) = (integers(parents.iter().copied()), integers(scored));
        let inputs = [
            Tensor::lend(&[rows, new], &tokens)?,
            Tensor::lend(&[new], &positions)?,
            Tensor::lend(&[rows], &parents)?,
            Tensor::lend(&[scored.len()], &scored)?,
        ];
        let mut outputs =
            self.decoder.run(chain!(&inputs, audio, &text.tensors), repeat(Output::Device))?;
        let logits = outputs.remove(outputs.len() - 1);
        let queries = outputs.split_off(text.tensors.len());
        *text = Text { tensors: outputs, len: text.len + new };
        Ok(Step { queries, logits })
    }

    /// For each of `windows`, the log probabilities of no speech and then of each language.
    pub fn open(&self, audio: &[Tensor<'_>], windows: usize) -> Result<Vec<Vec<f32>>> {
        let tokens = vec![self.blueprint.vocabulary.start; windows];
        let (_, step) = self.begin(audio, &tokens, windows, 0..1)?;
        let outputs = self.opening.run([&step.logits], [Output::Host])?;
        let logprobs = numbers(&outputs[0])?;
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
        let candidates = numbers(&outputs[0])?.iter().zip(outputs[1].values::<i64>()?);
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
        let (_, step) = self.begin(audio, &all, 1, first..first + text.len())?;

        let frames = frames.clamp(4, sizes.max_source_positions);
        let (tokens, limit) =
            (text.iter().map(|&token| i64::from(token)).collect_vec(), [frames as i64]);
        let inputs = [Tensor::lend(&[text.len(), 1], &tokens)?, Tensor::lend(&[1], &limit)?];
        let layers = aligned.iter().zip(&step.queries);
        let layers = layers.flat_map(|(aligned, queries)| [queries, &audio[2 * aligned.layer]]);
        let load = || self.runtime.session(&self.folder.join(graphs::ALIGNMENT), self.place);
        let session = self.alignment.get_or_load(load)?;
        let outputs = session.run(chain!([&step.logits], &inputs, layers), [Output::Host; 2])?;
        let attention = numbers(&outputs[1])?.chunks(frames).skip(first).take(text.len() + 1);
        Ok(Alignment {
            probabilities: numbers(&outputs[0])?.into(),
            attention: attention.map(Vec::from).collect(),
        })
    }
}

fn integers(values: impl Iterator<Item = usize>) -> Vec<i64> {
    values.map(|value| value as i64).collect()
}

/// Decoding would go on after an overflow, and give text that only looks like a result.
fn numbers<'a>(tensor: &'a Tensor<'_>) -> Result<&'a [f32]> {
    let values = tensor.values::<f32>()?;
    match values.iter().any(|value| value.is_nan()) {
        false => Ok(values),
        true => Err(Error::new(
            crate::ErrorKind::Data,
            "the model gave NaN; if it overflows at this precision, use --precision f32",
        )),
    }
}
