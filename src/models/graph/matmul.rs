//! The ways to multiply by a matrix of weights.

use earrow_kernels::Digits;

use super::Attribute::Int;
use super::{Type, Value};
use crate::models::weights::Tensor;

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
    /// By earrow's own kernel, which is faster than both where there is one.
    Packed(Digits),
}

impl MatMul {
    /// `x · weightᵀ`.
    pub fn multiply(self, x: Value<'_>, weight: Tensor) -> Value<'_> {
        match self {
            Self::F32 => plain(x, weight, Type::F32, 1),
            Self::F16 => plain(x, weight, Type::F16, ALIGNED),
            Self::Int8Rows => int8_rows(x, &weight),
            Self::Int8Blocks => int8_blocks(x, &weight),
            Self::Packed(digits) => {
                x.packed_linear(&weight, &vec![0.0; weight.shape[0]], digits, false)
            }
        }
    }
}

/// The product is padded to a width that is a `multiple`, and then cut back.
fn plain(
    x: Value<'_>,
    Tensor { shape, mut values }: Tensor,
    float: Type,
    multiple: usize,
) -> Value<'_> {
    let [outputs, inputs] = [shape[0].next_multiple_of(multiple), shape[1]];
    values.resize(outputs * inputs, 0.0);
    let product =
        x.matmul(x.graph().floats(float, &[inputs, outputs], &transpose(&values, inputs)));
    if outputs == shape[0] { product } else { product.slice(-1, 0, shape[0] as i64) }
}

/// One scale for the whole activation tensor is simpler, but a few outlying rows then cost
/// Whisper over half a point of WER.
fn int8_rows<'g>(x: Value<'g>, weight: &Tensor) -> Value<'g> {
    let g = x.graph();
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

fn int8_blocks<'g>(x: Value<'g>, weight: &Tensor) -> Value<'g> {
    let g = x.graph();
    let [outputs, inputs] = [weight.shape[0], weight.shape[1]];
    let blocks = inputs.div_ceil(BLOCK);
    let (levels, scales) =
        quantise(weight.values.chunks(inputs).flat_map(|row| row.chunks(BLOCK)), 127.0);
    // Rows are stored unsigned around 128, and padded to whole blocks.
    let mut stored = vec![128_u8; outputs * blocks * BLOCK];
    for (into, row) in stored.chunks_mut(blocks * BLOCK).zip(levels.chunks(inputs)) {
        into.iter_mut().zip(row).for_each(|(into, &level)| *into = into.wrapping_add_signed(level));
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
pub(super) fn transpose<T: Copy>(matrix: &[T], width: usize) -> Vec<T> {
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
