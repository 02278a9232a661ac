//! The recurrent half of an LSTM layer.

use crate::cpu::Cpu;
use crate::isa::{Isa, Kernel};
use crate::lanes::gated;
use crate::matrix::Matrix;
use crate::quantization::Quantization;
use crate::rows::QuantizedRows;

/// One direction of an LSTM over one sequence, from a state of zeros.
pub struct Lstm<'a> {
    /// For each step, what the layer's input and biases add to the input, output, forget and cell gates.
    pub x: &'a [f32],
    /// From the hidden state to the four gates, packed for [`Self::QUANTIZATION`].
    pub matrix: Matrix<'a>,
    /// The width of the hidden state.
    pub width: usize,
    /// Whether it starts at the last step.
    pub is_reversed: bool,
    /// The hidden state after each step.
    pub y: &'a mut [f32],
}

impl Lstm<'_> {
    /// A step waits for its weights, so finer activations cost it little.
    pub const QUANTIZATION: Quantization = Quantization::A14W8;

    /// Writes `y`.
    pub fn run(self, cpu: Cpu) {
        cpu.run(self);
    }
}

impl Kernel for Lstm<'_> {
    #[inline(always)]
    fn compute(self, isa: impl Isa) {
        let Self { x, matrix, width, is_reversed, y } = self;
        let (steps, mut row) = (y.len() / width, QuantizedRows::new(1, width, Self::QUANTIZATION));
        let (mut gates, mut cells) = (vec![0.0; 4 * width], vec![0.0; width]);
        for count in 0..steps {
            let step = if is_reversed { steps - 1 - count } else { count };
            if count > 0 {
                row.multiply(isa, matrix, &mut gates, 4 * width, 4 * width);
            }
            for (gate, x) in gates.iter_mut().zip(&x[step * 4 * width..]) {
                *gate += x;
            }
            let gate = |n: usize| &gates[n * width..][..width];
            for (((cell, &input), &forget), &new) in
                cells.iter_mut().zip(gate(0)).zip(gate(2)).zip(gate(3))
            {
                *cell = gated(*cell, forget) + gated(tanh(new), input);
            }
            let hidden = &mut y[step * width..][..width];
            for ((hidden, &cell), &output) in hidden.iter_mut().zip(&cells).zip(gate(1)) {
                *hidden = gated(tanh(cell), output);
            }
            row.clear();
            row.push(hidden, 1.0);
        }
    }
}

#[inline(always)]
fn tanh(x: f32) -> f32 {
    gated(2.0, 2.0 * x) - 1.0
}
