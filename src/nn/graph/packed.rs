//! earrow's own operators, which multiply by matrices that are packed in 8 bits.

use earrow_kernels::{Matrix, Quantization, Role};

use super::builder::{OWN_DOMAIN, Value};
use crate::nn::weights::Weight;

impl<'g> Value<'g> {
    /// `self · weightᵀ + bias`, and then GELU if it `has_gelu`.
    pub(super) fn packed_linear(
        self,
        weight: &Weight,
        bias: Option<Vec<f32>>,
        quantization: Quantization,
        has_gelu: bool,
    ) -> Self {
        let (outputs, inputs) = (weight.shape[0], weight.shape[1]);
        let bias = bias.unwrap_or_else(|| vec![0.0; outputs]);
        let words = Matrix::pack(&weight.values, &bias, quantization);
        let matrix = self.graph.constant(&Matrix::shape(inputs, outputs), &words);
        self.own("Linear", &[quantization.parts(), outputs, has_gelu.into()], &[matrix])
    }

    /// From `[batch, time, width]` keys or values to what [`Self::attend_packed`] takes.
    pub fn pack(self, role: Role, heads: usize) -> Self {
        let quantization =
            if let Role::Keys(quantization) = role { quantization.parts() } else { 0 };
        self.own("Pack", &[quantization, heads], &[])
    }

    /// The attention of these `[batch, rows, width]` queries to all positions of packed keys and values.
    pub fn attend_packed(
        self,
        [keys, values]: [Self; 2],
        quantization: Quantization,
        heads: usize,
    ) -> Self {
        self.own("Attend", &[quantization.parts(), heads], &[keys, values])
    }

    /// The scores of these queries with packed `keys`, before the softmax, as
    /// `[batch, heads, rows, positions]` with some positions of padding.
    pub fn score_packed(self, keys: Self, quantization: Quantization, heads: usize) -> Self {
        self.own("Score", &[quantization.parts(), heads], &[keys])
    }

    fn own(self, operator: &str, settings: &[usize], others: &[Self]) -> Self {
        let settings = self.graph.ints(&settings.iter().map(|&n| n as i64).collect::<Vec<_>>());
        self.graph.op(
            &format!("{OWN_DOMAIN}.{operator}"),
            &[&[settings, self], others].concat(),
            &[],
        )
    }
}
