//! From a decoder pass over a known text to where in the audio each token belongs.

use earrow_kernels::Quantization;

use super::config::{Attention, GraphConfig};
use crate::error::{Error, Result};
use crate::nn::graph::Attribute::{Int, Text};
use crate::nn::graph::Dim::{Fixed, Named};
use crate::nn::graph::{Graph, Type, Value};

/// The frames that the median filter spans.
const SPAN: usize = 7;

impl GraphConfig {
    /// Gives the probability of each text token, and `[tokens, frames]` attention: softmaxed over
    /// the frames, standardised over the tokens, median-filtered in time, and summed over the heads.
    ///
    /// Its inputs are the logits before each text token; those tokens; the number of frames that
    /// hold sound, at least 4; and for each aligned layer, its queries and its keys of the audio.
    pub(super) fn alignment(&self, g: &Graph) -> Result<()> {
        let logits = self.logits_input(g);
        let tokens = g.input(Type::I64, &[Named("rows"), Fixed(1)]);
        let frames = g.input(Type::I64, &[Fixed(1)]);
        let chances = logits.slice(1, 0, self.vocabulary.end.into()).softmax();
        g.output(Type::F32, g.op("GatherElements", &[chances, tokens], &[("axis", Int(1))]));

        let layers = self.aligned.iter().map(|aligned| {
            let queries =
                g.input(self.float(), &[Fixed(1), Named("tokens"), Fixed(self.dims.d_model)]);
            let scores = self.scores(queries, self.audio_input(g), &aligned.heads);
            let weights =
                g.op("Slice", &[scores, g.ints(&[0]), frames, g.ints(&[3])], &[]).softmax();
            let centred = weights - weights.reduce("ReduceMean", 2);
            let variance = (centred * centred).reduce("ReduceMean", 2);
            let deviation = variance.with("Max", g.scalar(f32::MIN_POSITIVE)).apply("Sqrt");
            median_filter(centred / deviation).reduce("ReduceSum", 1)
        });
        let sum = layers.reduce(|sum, layer| sum + layer);
        g.output(Type::F32, sum.ok_or_else(|| Error::internal("no layer is aligned"))?);
        Ok(())
    }

    /// The attention scores of these `heads`, before the softmax, in f32.
    fn scores<'g>(&self, queries: Value<'g>, keys: Value<'g>, heads: &[i64]) -> Value<'g> {
        let g = queries.graph();
        let chosen = |x| Value::gather(x, 1, g.ints(heads)).cast(Type::F32);
        let keys = match self.attention() {
            Attention::Fused => chosen(keys).transpose(&[0, 1, 3, 2]),
            Attention::Products => chosen(keys),
            Attention::Packed => {
                return chosen(queries.score_packed(
                    keys,
                    Quantization::A14W8,
                    self.dims.decoder_attention_heads,
                ));
            }
        };
        let queries = chosen(self.split_heads(queries).transpose(&[0, 2, 1, 3]));
        (queries * g.scalar(self.attention_scale())).matmul(keys)
    }
}

/// A median filter along the last of four axes, which is reflected at its ends.
fn median_filter(x: Value<'_>) -> Value<'_> {
    let (g, half) = (x.graph(), SPAN as i64 / 2);
    let pads = g.ints(&[0, 0, 0, half, 0, 0, 0, half]);
    let padded = g.op("Pad", &[x, pads], &[("mode", Text("reflect"))]);
    let shifted = std::array::from_fn(|shift| {
        let end = Some(shift as i64 - 2 * half).filter(|&end| end < 0);
        padded.slice(3, shift as i64, end.unwrap_or(i64::MAX))
    });
    median(shifted, |a, b| (a.with("Min", b), a.with("Max", b)))
}

/// The median of `values`, by a network of comparisons, each of which `sort`s two values.
fn median<T: Copy>(mut values: [T; SPAN], sort: impl Fn(T, T) -> (T, T)) -> T {
    #[rustfmt::skip]
    const PAIRS: [(usize, usize); 13] = [
        (0, 5), (0, 3), (1, 6), (2, 4), (0, 1), (3, 5), (2, 6), (2, 3), (3, 6), (4, 5), (1, 4), (1, 3), (3, 4),
    ];
    for (a, b) in PAIRS {
        (values[a], values[b]) = sort(values[a], values[b]);
    }
    values[SPAN / 2]
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn the_network_finds_the_median_in_every_order() {
        for order in (0..SPAN).permutations(SPAN) {
            assert_eq!(median(order.try_into().unwrap(), |a, b| (a.min(b), a.max(b))), 3);
        }
    }
}
