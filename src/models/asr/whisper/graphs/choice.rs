//! From logits to the few numbers per row that decoding needs.

use itertools::Itertools;

use super::config::GraphConfig;
use crate::error::Result;
use crate::models::asr::whisper::tokens::Token;
use crate::nn::graph::Attribute::Int;
use crate::nn::graph::Dim::{Fixed, Named};
use crate::nn::graph::{Graph, Type};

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
    /// Its inputs are the logits; for each row a [`Suppress`], and the earliest and latest timestamp in
    /// ticks; the lead over the best other token at which timestamps are forced; and how many to give.
    pub(super) fn choice(&self, g: &Graph) -> Result<()> {
        let (size, first) = (self.dims.vocab_size, self.vocabulary.timestamps.start as usize);
        let logits = self.logits_input(g);
        let suppress = g.input(Type::I64, &[Named("rows")]);
        let [earliest, latest] = [(); 2].map(|()| g.input(Type::F32, &[Named("rows"), Fixed(1)]));
        let lead = g.input(Type::F32, &[Fixed(1)]);
        let count = g.input(Type::I64, &[Fixed(1)]);

        let masks = self.masks();
        let logits = logits + g.constant(&[masks.len(), size], &masks.concat()).gather(0, suppress);
        let parts = g.ints(&[first as i64, (size - first) as i64]);
        let [text, times] = g.ops("Split", &[logits, parts], &[("axis", Int(1))]);

        let never_if =
            |condition| g.op("Where", &[condition, g.scalar(NEVER), g.scalar(0_f32)], &[]);
        let ticks = (0..size - first).map(|tick| tick as f32).collect_vec();
        let ticks = g.constant(&[1, ticks.len()], &ticks);
        let times = times
            + never_if(ticks.with("Less", earliest).with("Or", ticks.with("Greater", latest)));
        let ahead = times.reduce("ReduceLogSumExp", 1) - text.reduce("ReduceMax", 1);
        let text = text + never_if(ahead.with("Greater", lead));

        let logprobs = g.concat(&[text, times], 1).apply("LogSoftmax");
        let [logprobs, tokens] = g.ops("TopK", &[logprobs, count], &[]);
        g.output(Type::F32, logprobs);
        g.output(Type::I64, tokens);
        Ok(())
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
