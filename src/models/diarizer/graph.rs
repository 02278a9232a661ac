//! pyannote's segmentation model, PyanNet, with the weights of its export to ONNX.

use earrow_kernels::Quantization;

use crate::error::Result;
use crate::nn::Weight;
use crate::nn::graph::Attribute::Ints;
use crate::nn::graph::Dim::{Fixed, Named};
use crate::nn::graph::{Conv, Layers, LstmWeights, Type, Value, transpose};

/// The export has numbers for the names of most weights: here those of each LSTM layer's biases, which the two matrices follow.
const LSTM_LAYERS: [usize; 4] = [783, 826, 869, 912];
/// The number of each linear layer's weight, and the name of its bias.
const LINEAR_LAYERS: [(usize, &str); 3] =
    [(915, "linear.0"), (916, "linear.1"), (917, "classifier")];
/// The band-pass filters, which the export has worked out from their cut-off frequencies.
const SINC_FILTERS: &str = "/sincnet/conv1d.0/Concat_2_output_0";

/// From `[batch, 1, samples]` to each frame's probability of each class.
pub fn describe(root: &Layers<'_>) -> Result<()> {
    let (g, sincnet) = (root.graph(), root.at("sincnet").unquantized());
    let waveform = g.input(Type::F32, &[Named("batch"), Fixed(1), Named("samples")]);
    let mut x = sincnet.at("wav_norm1d").instance_norm_of_channels(waveform)?;
    for layer in 0..3 {
        x = match layer {
            0 => band_pass(x, root.tensor(SINC_FILTERS, 3)?).apply("Abs"),
            _ => sincnet.at("conv1d").at(layer).conv1d(x, Conv::default())?,
        };
        x = g.op("MaxPool", &[x], &[("kernel_shape", Ints(&[3])), ("strides", Ints(&[3]))]);
        x = sincnet.at("norm1d").at(layer).instance_norm_of_channels(x)?.leaky_relu();
    }

    x = x.transpose(&[0, 2, 1]);
    for first in LSTM_LAYERS {
        let weight = |n: usize, rank| root.tensor(&format!("onnx::LSTM_{}", first + n), rank);
        let lstm =
            LstmWeights { biases: weight(0, 2)?, input: weight(1, 3)?, recurrent: weight(2, 3)? };
        x = if root.is_packed() {
            lstm.apply_packed(x, &root.quantized(Quantization::A8W8))
        } else {
            lstm.apply(x)
        };
    }
    for (layer, (number, name)) in LINEAR_LAYERS.into_iter().enumerate() {
        let Weight { shape, values } = root.tensor(&format!("onnx::MatMul_{number}"), 2)?;
        let weight =
            Weight { shape: vec![shape[1], shape[0]], values: transpose(&values, shape[1]) };
        let input = if layer == 0 { x } else { x.leaky_relu() };
        x = root.affine(input, weight, root.at(name).bias(shape[1])?);
    }
    g.output(Type::F32, x.softmax());
    Ok(())
}

/// Convolves `[batch, 1, samples]` with `filters`, every tenth sample. With those ten as channels, ONNX
/// Runtime copies whole rows where it would otherwise pick out single samples.
fn band_pass(x: Value<'_>, Weight { shape, values }: Weight) -> Value<'_> {
    const STRIDE: usize = 10;
    let (g, taps) = (x.graph(), shape[2].div_ceil(STRIDE));
    let by_phase = |filter: &[f32]| {
        transpose(&[filter, &vec![0.0; taps * STRIDE - filter.len()]].concat(), STRIDE)
    };
    let kernel: Vec<_> = values.chunks(shape[2]).flat_map(by_phase).collect();
    let phases = x.reshape(&[0, -1, STRIDE as i64]).transpose(&[0, 2, 1]);
    phases.with("Conv", g.constant(&[shape[0], STRIDE, taps], &kernel))
}
