//! The ways to multiply by a matrix of weights.

use earrow_kernels::{Activation, Quantization};

use super::builder::Attribute::Int;
use super::builder::Value;
use super::element::Type;
use crate::nn::weights::Weight;

/// Weights that share a scale in [`MatMul::Int8Blocks`]. From 128 up, ONNX Runtime's AVX-512 kernel
/// adds in another order for the last of an odd number of rows, so text would depend on its batch.
const BLOCK: usize = 64;

/// cuBLAS has its fastest f16 kernels only for widths that are a multiple of this, as no vocabulary is.
const ALIGNED: usize = 8;

/// How a model computes: its precision, and for int8, whose kernels.
#[derive(Clone, Copy, PartialEq)]
pub enum Arithmetic {
    F32,
    F16,
    /// ONNX Runtime's operators quantize the linear layers, and leave attention in f32.
    Int8,
    /// earrow's kernels quantize both the linear layers and attention.
    Int8Packed,
}

/// How many rows a layer takes at a time, which decides what limits its speed.
#[derive(Clone, Copy)]
pub enum Workload {
    /// Hundreds, as in an encoder. Arithmetic is the limit.
    ManyRows,
    /// A few, as in a step of a decoder. Reading the weights is the limit.
    FewRows,
}

impl Arithmetic {
    /// The type of a graph's activations.
    pub fn float(self) -> Type {
        if self == Self::F16 { Type::F16 } else { Type::F32 }
    }

    /// How a small recurrent model multiplies, whose errors add up: in int8 only on earrow's finest kernel, and otherwise in f32.
    pub fn recurrent_matmul(self) -> MatMul {
        if self == Self::Int8Packed { MatMul::Packed(Quantization::A14W8) } else { MatMul::F32 }
    }

    /// The fastest way to multiply for this `workload`.
    pub fn matmul(self, workload: Workload) -> MatMul {
        match (self, workload) {
            (Self::F32, _) => MatMul::F32,
            (Self::F16, _) => MatMul::F16,
            (Self::Int8, Workload::ManyRows) => MatMul::Int8Rows,
            (Self::Int8, Workload::FewRows) => MatMul::Int8Blocks,
            (Self::Int8Packed, Workload::ManyRows) => MatMul::Packed(Quantization::A8W7),
            // The kernel waits for the weights, so finer activations cost it little.
            (Self::Int8Packed, Workload::FewRows) => MatMul::Packed(Quantization::A14W8),
        }
    }
}

/// How a linear layer multiplies. In none of these ways does one row of the input affect another.
#[derive(Clone, Copy, PartialEq)]
pub enum MatMul {
    F32,
    /// In f16, as is everything else in the layers.
    F16,
    /// One scale per row of activations and per column of weights. The fastest for many rows.
    Int8Rows,
    /// One scale per block of activations and of weights. The fastest for a few rows, where reading weights is the cost.
    Int8Blocks,
    /// earrow's own kernel, which is faster than ONNX Runtime's where the processor has it.
    Packed(Quantization),
}

impl MatMul {
    /// `x · weightᵀ`.
    pub fn multiply(self, x: Value<'_>, weight: Weight) -> Value<'_> {
        match self {
            Self::F32 => plain(x, weight, Type::F32, 1),
            Self::F16 => plain(x, weight, Type::F16, ALIGNED),
            Self::Int8Rows => int8_rows(x, &weight),
            Self::Int8Blocks => int8_blocks(x, &weight),
            Self::Packed(quantization) => {
                x.packed_linear(&weight, None, quantization, Activation::None)
            }
        }
    }
}

/// An unquantized product, whose width is padded to a `multiple` and then cut back.
fn plain(
    x: Value<'_>,
    Weight { shape, mut values }: Weight,
    float: Type,
    multiple: usize,
) -> Value<'_> {
    let [outputs, inputs] = [shape[0].next_multiple_of(multiple), shape[1]];
    values.resize(outputs * inputs, 0.0);
    let product =
        x.matmul(x.graph().floats(float, &[inputs, outputs], &transpose(&values, inputs)));
    if outputs == shape[0] { product } else { product.slice(-1, 0, shape[0] as i64) }
}

/// [`MatMul::Int8Rows`]. One scale for the whole activation tensor is simpler, but a few outlying rows then cost
/// Whisper over half a point of WER.
fn int8_rows<'g>(x: Value<'g>, weight: &Weight) -> Value<'g> {
    let g = x.graph();
    let [outputs, inputs] = [weight.shape[0], weight.shape[1]];
    // AVX2 adds two u8 × i8 products in 16 bits, which saturates beyond ±63.
    let (levels, scales) = quantize(weight.values.chunks(inputs), 63.0);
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

fn int8_blocks<'g>(x: Value<'g>, weight: &Weight) -> Value<'g> {
    let g = x.graph();
    let [outputs, inputs] = [weight.shape[0], weight.shape[1]];
    let blocks = inputs.div_ceil(BLOCK);
    let (levels, scales) =
        quantize(weight.values.chunks(inputs).flat_map(|row| row.chunks(BLOCK)), 127.0);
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
        // Accuracy level 4 quantizes the activations too.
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
fn quantize<'a>(groups: impl Iterator<Item = &'a [f32]>, top: f32) -> (Vec<i8>, Vec<f32>) {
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
pub fn transpose<T: Copy>(matrix: &[T], width: usize) -> Vec<T> {
    /// The rows that are read side by side, which are few enough to stay in the L1 cache.
    const BAND: usize = 8;
    let (height, mut columns) = (matrix.len() / width, matrix.to_vec());
    for (first, rows) in (0..).step_by(BAND).zip(matrix.chunks(BAND * width)) {
        for (n, column) in columns.chunks_exact_mut(height).enumerate() {
            column[first..]
                .iter_mut()
                .zip(rows.chunks_exact(width))
                .for_each(|(x, row)| *x = row[n]);
        }
    }
    columns
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_group_gets_its_own_step_and_zeros_stay_zero() {
        let (levels, steps) = quantize([1.0, -126.0, 63.0, 0.0, 0.0, 0.0].chunks(3), 63.0);
        assert_eq!(levels, [1, -63, 32, 0, 0, 0]);
        assert_eq!(steps[0], 2.0);
    }
}
