//! Silero's network as matrix products, with the weights of its own export.
//!
//! That export convolves each frame's four steps on their own, which leaves the processor idle. So few
//! steps can as well be one row, and then each convolution is one product over all frames.

use itertools::iproduct;

use crate::error::Result;
use crate::nn::graph::Attribute::Int;
use crate::nn::graph::Dim::{Fixed, Named};
use crate::nn::graph::{Graph, LstmWeights, MatMul, Type, Value};
use crate::nn::{Weight, Weights};

/// The samples that one probability is for.
pub const FRAME: usize = 512;
/// Each frame is given with this many of the samples before it.
pub const CONTEXT: usize = 64;
/// The model takes a frame with its context, and then as many samples that mirror its end.
pub const ROW: usize = FRAME + 2 * CONTEXT;
/// The width of a frame's features, and of the LSTM's states.
pub const STATE: usize = 128;

/// A row has this many spectra, each of two hops.
const STEPS: usize = 4;
const HOP: i64 = (ROW / (STEPS + 1)) as i64;
const STRIDES: [usize; 4] = [1, 2, 2, 1];

/// From `[frames, ROW]` samples to each frame's features, which depend on no other frame.
pub fn encoder(g: &Graph, weights: &Weights) -> Result<()> {
    let rows = g.input(Type::F32, &[Named("frames"), Fixed(ROW)]);

    let parts = project(
        rows.reshape(&[0, -1, HOP]).windows(2, 1),
        weights.get("stft.forward_basis_buffer", 3)?,
    );
    let [real, imaginary] =
        g.ops("Split", &[parts * parts], &[("axis", Int(2)), ("num_outputs", Int(2))]);
    let (mut x, mut steps) = ((real + imaginary).apply("Sqrt").reshape(&[0, -1]), STEPS);
    for (layer, stride) in STRIDES.into_iter().enumerate() {
        let matrix = unroll(&weights.get(&format!("encoder.{layer}.weight"), 3)?, steps, stride);
        steps = steps.div_ceil(stride);
        let bias = weights.get(&format!("encoder.{layer}.bias"), 1)?.values.repeat(steps);
        x = (project(x, matrix) + g.constant(&[bias.len()], &bias)).apply("Relu");
    }
    g.output(Type::F32, x);
    Ok(())
}

/// From the frames' features and the LSTM's two states, to each frame's probability and the new states.
pub fn decoder(g: &Graph, weights: &Weights) -> Result<()> {
    let constant = |Weight { shape, values }| g.constant(&shape, &values);
    let x = g.input(Type::F32, &[Named("frames"), Fixed(STATE)]);
    let [hidden, cell] = [(); 2].map(|()| g.input(Type::F32, &[Fixed(1), Fixed(1), Fixed(STATE)]));

    let weight = |id: usize, rank| weights.get(&format!("onnx::LSTM_{id}"), rank);
    let lstm =
        LstmWeights { input: weight(209, 3)?, recurrent: weight(210, 3)?, biases: weight(211, 2)? };
    let [x, hidden, cell] = lstm.operator(x.reshape(&[0, 1, -1]), Some([hidden, cell]));
    let x = project(x.reshape(&[0, -1]).apply("Relu"), weights.get("output.weight", 3)?);
    g.output(Type::F32, (x + constant(weights.get("output.bias", 1)?)).apply("Sigmoid"));
    g.output(Type::F32, hidden);
    g.output(Type::F32, cell);
    Ok(())
}

/// A linear layer without a bias, whose weight has the outputs as its first axis.
fn project(x: Value<'_>, Weight { shape, values }: Weight) -> Value<'_> {
    MatMul::F32.multiply(x, Weight { shape: vec![shape[0], values.len() / shape[0]], values })
}

/// The matrix of a convolution with three taps and one step of padding, over `steps` that lie side by side.
fn unroll(kernel: &Weight, steps: usize, stride: usize) -> Weight {
    let (outputs, inputs, new_steps) = (kernel.shape[0], kernel.shape[1], steps.div_ceil(stride));
    let values = iproduct!(0..new_steps, 0..outputs, 0..steps, 0..inputs).map(
        |(to, output, from, input)| {
            let tap = (from + 1).checked_sub(to * stride).filter(|&tap| tap < 3);
            tap.map_or(0.0, |tap| kernel.values[(output * inputs + input) * 3 + tap])
        },
    );
    Weight { shape: vec![new_steps * outputs, steps * inputs], values: values.collect() }
}
