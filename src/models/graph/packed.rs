//! earrow's own operators, which multiply by matrices that are packed in 8 bits.

use earrow_kernels::{Digits, Matrix, Role};

use super::{OWN_DOMAIN, Value};
use crate::models::weights::Tensor;

impl<'g> Value<'g> {
    /// `self · weightᵀ + bias`, and then GELU if it `has_gelu`.
    pub(super) fn packed_linear(
        self,
        weight: &Tensor,
        bias: &[f32],
        digits: Digits,
        has_gelu: bool,
    ) -> Self {
        let (outputs, inputs) = (weight.shape[0], weight.shape[1]);
        let words = Matrix::pack(&weight.values, bias, digits);
        let matrix = self.graph.constant(&Matrix::shape(inputs, outputs), &words);
        self.own("Linear", &[digits as usize, outputs, has_gelu.into()], &[matrix])
    }

    /// From `[batch, time, width]` keys or values to what [`Self::attend_packed`] takes.
    pub fn pack(self, role: Role, heads: usize) -> Self {
        let digits = if let Role::Keys(digits) = role { digits as usize } else { 0 };
        self.own("Pack", &[digits, heads], &[])
    }

    /// Of these `[batch, rows, width]` queries, to all positions.
    pub fn attend_packed(self, [keys, values]: [Self; 2], digits: Digits, heads: usize) -> Self {
        self.own("Attend", &[digits as usize, heads], &[keys, values])
    }

    /// What that takes the softmax of, as `[batch, heads, rows, positions]` with some positions of padding.
    pub fn score_packed(self, keys: Self, digits: Digits, heads: usize) -> Self {
        self.own("Score", &[digits as usize, heads], &[keys])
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
