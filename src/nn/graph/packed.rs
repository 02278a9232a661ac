//! earrow's own operators, which multiply by weights that are packed for its kernels.

use earrow_kernels::{Activation, Conv3x3, Distances, Heads, Matrix, Quantization, Role};

use super::builder::{OWN_DOMAIN, Value};
use crate::nn::weights::Weight;

impl<'g> Value<'g> {
    /// `activation(self · weightᵀ + bias)`.
    pub(super) fn packed_linear(
        self,
        weight: &Weight,
        bias: Option<Vec<f32>>,
        quantization: Quantization,
        activation: Activation,
    ) -> Self {
        let (outputs, inputs) = (weight.shape[0], weight.shape[1]);
        let bias = bias.unwrap_or_else(|| vec![0.0; outputs]);
        let words = Matrix::pack(&weight.values, &bias, quantization);
        let matrix = self.graph.constant(&Matrix::shape(inputs, outputs), &words);
        self.own("Linear", &[quantization as usize, outputs, activation as usize], &[matrix])
    }

    /// From `[batch, time, width]` keys or values to what [`Self::attend_packed`] takes. With `counts`, each
    /// key weighs as if it were there so many times.
    pub fn pack(self, role: Role, heads: usize, counts: Option<Self>) -> Self {
        let quantization =
            if let Role::Keys(quantization) = role { quantization as usize } else { 0 };
        self.own_with("Pack", self.settings(&[quantization, heads], counts), &[])
    }

    /// The attention of these `[batch, rows, width]` queries to packed keys and values. Sequences that
    /// were packed apart, and do not fill their room, have their `lengths` given.
    pub fn attend_packed(
        self,
        [keys, values]: [Self; 2],
        quantization: Quantization,
        heads: usize,
        lengths: Option<Self>,
    ) -> Self {
        let settings = self.settings(&[quantization as usize, heads], lengths);
        self.own_with("Attend", settings, &[keys, values])
    }

    /// The scores of these queries with packed `keys`, before the softmax, as
    /// `[batch, heads, rows, positions]` with some positions of padding.
    pub fn score_packed(self, keys: Self, quantization: Quantization, heads: usize) -> Self {
        self.own("Score", &[quantization as usize, heads], &[keys])
    }

    /// Attention with relative positions, within each of the sequences that lie end to end in these
    /// `[1, rows, width]` queries and have these `lengths`. [`Distances::pack`] explains `distances` and `offset`.
    pub fn attend_relative(
        self,
        [keys, values]: [Self; 2],
        lengths: Self,
        heads: Heads,
        (distances, offset): (&Weight, &[f32]),
    ) -> Self {
        let quantization = Quantization::A8W7;
        let words = Distances::pack(heads, quantization, &distances.values, offset);
        let shape = heads.shape(Role::Keys(quantization), distances.shape[0]);
        let settings = self.settings(&[quantization as usize, heads.count], Some(lengths));
        self.own_with(
            "AttendRelative",
            settings,
            &[keys, values, self.graph.constant(&shape, &words)],
        )
    }

    /// A depthwise convolution and SiLU, within each of the sequences that lie end to end in these
    /// `[1, rows, channels]` and have these `lengths`. `taps` is `[taps, channels]`.
    pub fn depthwise_silu(self, lengths: Self, taps: Self, biases: Self) -> Self {
        self.own_with("Depthwise", lengths, &[taps, biases])
    }

    /// A 3×3 convolution and ReLU in f32 over `[batch, height, width, channels]`, which `pools` 2×2 results to their largest if asked.
    pub fn conv3x3_relu(self, kernel: &Weight, biases: &[f32], pools: bool) -> Self {
        let (g, words) = (self.graph, Conv3x3::pack(&kernel.values, biases.len()));
        self.own(
            "Conv3x3",
            &[pools.into()],
            &[g.constant(&[words.len()], &words), g.constant(&[biases.len()], biases)],
        )
    }

    pub(super) fn own(self, operator: &str, settings: &[usize], others: &[Self]) -> Self {
        self.own_with(operator, self.settings(settings, None), others)
    }

    /// An operator's first input: numbers that are `fixed`, and perhaps `more` that are known only when it runs.
    fn settings(self, fixed: &[usize], more: Option<Self>) -> Self {
        let fixed = self.graph.ints(&fixed.iter().map(|&n| n as i64).collect::<Vec<_>>());
        more.map_or(fixed, |more| self.graph.concat(&[fixed, more], 0))
    }

    fn own_with(self, operator: &str, settings: Self, others: &[Self]) -> Self {
        self.graph.op(
            &format!("{OWN_DOMAIN}.{operator}"),
            &[&[settings, self], others].concat(),
            &[],
        )
    }
}
