//! A linear layer.

use crate::cpu::Cpu;
use crate::isa::{Isa, Kernel};
use crate::lanes::gelu;
use crate::matrix::Matrix;
use crate::quantization::Quantization;
use crate::rows::QuantizedRows;

/// The rows that are multiplied at a time: enough that reading the weights costs nothing, and few enough that the rows stay in the L2 cache.
const BLOCK: usize = 48;

/// `y = x · weightsᵀ + bias`.
pub struct Linear<'a> {
    /// Rows of `inputs` values.
    pub x: &'a [f32],
    /// The width of `x`.
    pub inputs: usize,
    /// The weights and the bias.
    pub matrix: Matrix<'a>,
    /// The quantization that `matrix` was packed for.
    pub quantization: Quantization,
    /// Whether GELU is applied to the result.
    pub has_gelu: bool,
    /// The output, with as many rows as `x` has.
    pub y: &'a mut [f32],
}

impl Linear<'_> {
    /// Writes `y`.
    pub fn run(self, cpu: Cpu) {
        cpu.run(self);
    }
}

impl Kernel for Linear<'_> {
    #[inline(always)]
    fn compute(self, isa: impl Isa) {
        let count @ 1.. = self.x.len() / self.inputs else { return };
        let (outputs, mut rows) = (
            self.y.len() / count,
            QuantizedRows::new(count.min(BLOCK), self.inputs, self.quantization),
        );
        for (x, y) in self.x.chunks(BLOCK * self.inputs).zip(self.y.chunks_mut(BLOCK * outputs)) {
            rows.clear();
            for row in x.chunks_exact(self.inputs) {
                rows.push(row, 1.0);
            }
            rows.multiply(isa, self.matrix, y, outputs, outputs);
            if self.has_gelu {
                for value in y {
                    *value = gelu(*value);
                }
            }
        }
    }
}
