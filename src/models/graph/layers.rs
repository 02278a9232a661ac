//! Layers whose weights come from a PyTorch-style checkpoint, and the ways to multiply by them.

use super::Attribute::{Float, Int, Ints};
use super::{Graph, Type, Value};
use crate::error::Result;
use crate::models::weights::{Tensor, Weights};

/// Weights that share a scale in [`MatMul::Int8Blocks`]. From 128 up, ONNX Runtime's AVX-512 kernel
/// adds in another order for the last of an odd number of rows, so text would depend on its batch.
const BLOCK: usize = 64;

/// cuBLAS has its fastest f16 kernels only for widths that are a multiple of this, as no vocabulary is.
const ALIGNED: usize = 8;

/// How a linear layer multiplies. In none of them does one row of the input affect another.
#[derive(Clone, Copy, PartialEq)]
pub enum MatMul {
    F32,
    /// Everything else in the layers is f16 too.
    F16,
    /// One scale per row of activations and per column of weights. The fastest for many rows.
    Int8Rows,
    /// One scale per block of both. The fastest for a few rows, where reading weights is the cost.
    Int8Blocks,
}

/// The layers under one prefix of a checkpoint's names.
#[derive(Clone)]
pub struct Layers<'g> {
    graph: &'g Graph,
    weights: &'g Weights,
    matmul: MatMul,
    prefix: String,
}

impl<'g> Layers<'g> {
    pub fn new(graph: &'g Graph, weights: &'g Weights, matmul: MatMul) -> Self {
        Self { graph, weights, matmul, prefix: String::new() }
    }

    pub fn at(&self, name: impl std::fmt::Display) -> Self {
        Self { prefix: format!("{}{name}.", self.prefix), ..self.clone() }
    }

    pub fn graph(&self) -> &'g Graph {
        self.graph
    }

    /// The type of the values that the layers take and give.
    pub fn float(&self) -> Type {
        if self.matmul == MatMul::F16 { Type::F16 } else { Type::F32 }
    }

    pub fn has_weight(&self) -> bool {
        self.weights.has(&format!("{}weight", self.prefix))
    }

    /// The table of an embedding, which must have this `shape`.
    pub fn table(&self, shape: [usize; 2]) -> Result<Value<'g>> {
        self.expect(&shape)?.parameter("weight", 2)
    }

    /// This layer, if its weight has the `shape` that the checkpoint's configuration gives it.
    pub fn expect(&self, shape: &[usize]) -> Result<&Self> {
        self.weights.check(&format!("{}weight", self.prefix), shape).map(|()| self)
    }

    pub fn layer_norm(&self, x: Value<'g>) -> Result<Value<'g>> {
        let inputs = [x, self.parameter("weight", 1)?, self.parameter("bias", 1)?];
        Ok(self.graph.op("LayerNormalization", &inputs, &[("epsilon", Float(1e-5))]))
    }

    /// A convolution over `[batch, channels, time]`.
    pub fn conv1d(&self, x: Value<'g>, stride: i64, padding: i64) -> Result<Value<'g>> {
        let inputs = [x, self.parameter("weight", 3)?, self.parameter("bias", 1)?];
        Ok(self.graph.op(
            "Conv",
            &inputs,
            &[("strides", Ints(&[stride])), ("pads", Ints(&[padding; 2]))],
        ))
    }

    /// `x · weightᵀ + bias`. Layers that take the same `x` share the work of quantising it, because
    /// ONNX Runtime merges equal subgraphs. [`MatMul::Int8Rows`] needs `x` as `[1, rows, width]`.
    pub fn linear(&self, x: Value<'g>) -> Result<Value<'g>> {
        let weight = self.tensor("weight", 2)?;
        let product = match self.matmul {
            MatMul::F16 if !weight.shape[0].is_multiple_of(ALIGNED) => self.padded(x, weight),
            MatMul::F32 | MatMul::F16 => {
                let [outputs, inputs] = [weight.shape[0], weight.shape[1]];
                let columns = transpose(&weight.values, inputs);
                x.matmul(self.graph.floats(self.float(), &[inputs, outputs], &columns))
            }
            MatMul::Int8Rows => self.int8_rows(x, &weight),
            MatMul::Int8Blocks => self.int8_blocks(x, &weight),
        };
        match self.weights.has(&format!("{}bias", self.prefix)) {
            true => Ok(product + self.parameter("bias", 1)?),
            false => Ok(product),
        }
    }

    fn padded(&self, x: Value<'g>, Tensor { shape, mut values }: Tensor) -> Value<'g> {
        let [outputs, inputs] = [shape[0].next_multiple_of(ALIGNED), shape[1]];
        values.resize(outputs * inputs, 0.0);
        let columns =
            self.graph.floats(self.float(), &[inputs, outputs], &transpose(&values, inputs));
        x.matmul(columns).slice(-1, 0, shape[0] as i64)
    }

    /// One scale for the whole activation tensor is simpler, but a few outlying rows then cost
    /// Whisper over half a point of WER.
    fn int8_rows(&self, x: Value<'g>, weight: &Tensor) -> Value<'g> {
        let g = self.graph;
        let [outputs, inputs] = [weight.shape[0], weight.shape[1]];
        // AVX2 adds two u8 × i8 products in 16 bits, which saturates beyond ±63.
        let (levels, scales) = quantise(weight.values.chunks(inputs), 63.0);
        let levels = g.constant(&[inputs, outputs], &transpose(&levels, inputs));

        let (highest, lowest) = (x.reduce("ReduceMax", -1), x.reduce("ReduceMin", -1));
        let largest = g.op("Max", &[highest, lowest.apply("Neg"), g.scalar(1e-12_f32)], &[]);
        let row_scales = largest / g.scalar(127_f32);
        let flat_scales = row_scales.reshape(&[-1]);
        let zero = g.scalar(128_u8);
        let zeros = zero.with("Expand", flat_scales.apply("Shape"));
        let x = g.op("QuantizeLinear", &[x, flat_scales, zeros], &[("axis", Int(1))]);

        let inputs = [x, levels, g.scalar(1_f32), g.constant(&[outputs], &scales), zero];
        g.op("com.microsoft.MatMulIntegerToFloat", &inputs, &[]) * row_scales
    }

    fn int8_blocks(&self, x: Value<'g>, weight: &Tensor) -> Value<'g> {
        let g = self.graph;
        let [outputs, inputs] = [weight.shape[0], weight.shape[1]];
        let blocks = inputs.div_ceil(BLOCK);
        let (levels, scales) =
            quantise(weight.values.chunks(inputs).flat_map(|row| row.chunks(BLOCK)), 127.0);
        // Rows are stored unsigned around 128, and padded to whole blocks.
        let mut stored = vec![128_u8; outputs * blocks * BLOCK];
        for (into, row) in stored.chunks_mut(blocks * BLOCK).zip(levels.chunks(inputs)) {
            into.iter_mut()
                .zip(row)
                .for_each(|(into, &level)| *into = into.wrapping_add_signed(level));
        }
        g.op(
            "com.microsoft.MatMulNBits",
            &[
                x,
                g.constant(&[outputs, blocks, BLOCK], &stored),
                g.constant(&[outputs, blocks], &scales),
            ],
            // Accuracy level 4 quantises the activations too.
            &[
                ("K", Int(inputs)),
                ("N", Int(outputs)),
                ("bits", Int(8)),
                ("block_size", Int(BLOCK)),
                ("accuracy_level", Int(4)),
            ],
        )
    }

    fn tensor(&self, name: &str, rank: usize) -> Result<Tensor> {
        self.weights.get(&format!("{}{name}", self.prefix), rank)
    }

    fn parameter(&self, name: &str, rank: usize) -> Result<Value<'g>> {
        let tensor = self.tensor(name, rank)?;
        Ok(self.graph.floats(self.float(), &tensor.shape, &tensor.values))
    }
}

/// Rounds each group to whole steps within ±`top`. Gives the levels, and each group's step.
fn quantise<'a>(groups: impl Iterator<Item = &'a [f32]>, top: f32) -> (Vec<i8>, Vec<f32>) {
    let (mut levels, mut steps) = (Vec::new(), Vec::new());
    for group in groups {
        let step =
            group.iter().fold(f32::MIN_POSITIVE * top, |largest, x| largest.max(x.abs())) / top;
        levels.extend(group.iter().map(|x| (x / step).round() as i8));
        steps.push(step);
    }
    (levels, steps)
}

/// The columns of a matrix whose rows are `width` long.
fn transpose<T: Copy>(matrix: &[T], width: usize) -> Vec<T> {
    (0..width).flat_map(|column| matrix[column..].iter().step_by(width).copied()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_group_gets_its_own_step_and_zeros_stay_zero() {
        let (levels, steps) = quantise([1.0, -126.0, 63.0, 0.0, 0.0, 0.0].chunks(3), 63.0);
        assert_eq!(levels, [1, -63, 32, 0, 0, 0]);
        assert_eq!(steps[0], 2.0);
    }
}
