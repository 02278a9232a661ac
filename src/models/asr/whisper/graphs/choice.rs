//! From logits to the few numbers per row that decoding needs.

use itertools::Itertools;

use super::config::GraphConfig;
use crate::error::Result;
use crate::models::asr::whisper::tokens::Token;
use crate::nn::graph::Attribute::Int;
use crate::nn::graph::Dim::{Fixed, Named};
use crate::nn::graph::{Graph, Type, Value};

/// What is added to a logit to rule its token out. Infinity would give NaN where all are ruled out.
const NEVER: f32 = -1e30;

/// The tokens that may not come next, beside those that the checkpoint always suppresses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Suppress {
    Nothing,
    /// What the checkpoint suppresses at the start: a space, and the end of text.
    Blank,
    /// The token that turns timestamps off.
    NoTimestamps,
    /// The token that turns timestamps off, and all text.
    Text,
    AllButTimestamps,
}

impl GraphConfig {
    /// From the logits after the start token to the log probabilities of no speech and of each language.
    pub(super) fn detection(&self, g: &Graph) -> Result<()> {
        let vocabulary = &self.vocabulary;
        let languages = vocabulary.languages.iter().map(|language| language.token.unwrap_or(0));
        let tokens = [vocabulary.no_speech].into_iter().chain(languages).map(i64::from);
        let logprobs = self.logits_input(g).apply("LogSoftmax");
        g.output(Type::F32, logprobs.gather(1, g.ints(&tokens.collect_vec())));
        Ok(())
    }

    /// The best next tokens of each row that are allowed, as their log probabilities and their ids.
    ///
    /// Its inputs are the logits, a [`Suppress`] for each row, and how many to give.
    pub(super) fn choice(&self, g: &Graph) -> Result<()> {
        output_best(self.allowed_logits(g));
        Ok(())
    }

    /// Like [`Self::choice`], by the rules for timestamps too. Before the count it takes each row's earliest and
    /// latest timestamp, in ticks.
    pub(super) fn timed_choice(&self, g: &Graph) -> Result<()> {
        let (size, first) = (self.dims.vocab_size, self.vocabulary.timestamps.start as usize);
        let logits = self.allowed_logits(g);
        let [earliest, latest] = [(); 2].map(|()| g.input(Type::F32, &[Named("rows"), Fixed(1)]));

        let parts = g.ints(&[first as i64, (size - first) as i64]);
        let [text, times] = g.ops("Split", &[logits, parts], &[("axis", Int(1))]);

        let never_if =
            |condition| g.op("Where", &[condition, g.scalar(NEVER), g.scalar(0_f32)], &[]);
        let ticks = (0..size - first).map(|tick| tick as f32).collect_vec();
        let ticks = g.constant(&[1, ticks.len()], &ticks);
        let times = times
            + never_if(ticks.with("Less", earliest).with("Or", ticks.with("Greater", latest)));
        // A timestamp is forced once all together are likelier than any other token.
        let is_due =
            times.reduce("ReduceLogSumExp", 1).with("Greater", text.reduce("ReduceMax", 1));
        output_best(g.concat(&[text + never_if(is_due), times], 1));
        Ok(())
    }

    /// The inputs of logits and of each row's [`Suppress`], as logits with those tokens ruled out.
    fn allowed_logits<'g>(&self, g: &'g Graph) -> Value<'g> {
        let (logits, suppress) = (self.logits_input(g), g.input(Type::I64, &[Named("rows")]));
        let masks = self.masks();
        logits
            + g.constant(&[masks.len(), self.dims.vocab_size], &masks.concat()).gather(0, suppress)
    }

    /// What each [`Suppress`] adds to the logits, in the order in which they are declared.
    fn masks(&self) -> [Vec<f32>; 5] {
        let vocabulary = &self.vocabulary;
        let suppressed: [Vec<Token>; 5] = [
            Vec::new(),
            vocabulary.suppressed_first.clone(),
            vec![vocabulary.no_timestamps],
            (0..vocabulary.end).chain([vocabulary.no_timestamps]).collect(),
            (0..vocabulary.timestamps.start).collect(),
        ];
        suppressed.map(|suppressed| {
            let mut mask = vec![0.0; self.dims.vocab_size];
            suppressed
                .iter()
                .chain(&vocabulary.suppressed)
                .for_each(|&id| mask[id as usize] = NEVER);
            mask
        })
    }
}

/// Takes a count as an input, and gives the log probabilities and the ids of so many of each row's best tokens.
fn output_best(logits: Value<'_>) {
    let g = logits.graph();
    let count = g.input(Type::I64, &[Fixed(1)]);
    let [logprobs, tokens] = g.ops("TopK", &[logits.apply("LogSoftmax"), count], &[]);
    g.output(Type::F32, logprobs);
    g.output(Type::I64, tokens);
}
