//! DNSMOS P.835 as two graphs, with the weights of Microsoft's export.
//!
//! The trunk has nearly all the work, and sees only four frames to each side, so windows can share it.

use crate::error::Result;
use crate::nn::Weight;
use crate::nn::graph::Attribute::Ints;
use crate::nn::graph::Dim::{Fixed, Named};
use crate::nn::graph::{Layers, Type, Value};

/// The samples from one frame to the next. A frame has twice as many.
pub const HOP: usize = 160;
/// The frames of a window.
pub const FRAMES: usize = 900;
/// The frames to each side that a result of the trunk depends on.
pub const REACH: usize = 4;
/// The shape of what the trunk gives for two frames: frequencies, and channels.
pub const ROW: [usize; 2] = [BINS / 2, 32];
const BINS: usize = HOP + 1;

/// The layers of one graph.
pub struct Network<'g> {
    pub root: Layers<'g>,
    /// Whether convolutions run on earrow's kernel.
    pub has_kernels: bool,
}

impl<'g> Network<'g> {
    /// From `[batch, frames + 1, HOP]` samples to `[batch, frames / 2, ROW]`.
    pub fn trunk(&self) -> Result<()> {
        let g = self.root.graph();
        let frames = g.input(Type::F32, &[Named("batch"), Named("hops"), Fixed(HOP)]).windows(2, 1);
        // The transform was trained along with the rest, so it is no Fourier transform any more.
        let [real, imaginary] = ["real", "imag"].map(|part| {
            let values =
                self.root.values(&format!("time2freq/stft-{part}/kernel:0"), &[BINS, 2 * HOP, 1]);
            values.map(|values| {
                self.root.affine(frames, Weight { shape: vec![BINS, 2 * HOP], values }, None)
            })
        });
        let (real, imaginary) = (real?, imaginary?);
        let power = (real * real + imaginary * imaginary).with("Max", g.scalar(1e-12_f32));
        let mut x = (power.apply("Log") / g.scalar(std::f32::consts::LN_10)).reshape(&[0, 0, 0, 1]);
        for layer in 0..REACH {
            x = self.conv(x, layer, layer == REACH - 1)?;
        }
        g.output(Type::F32, x);
        Ok(())
    }

    /// From the trunk's results for whole windows to the raw scores of signal, background and both.
    pub fn head(&self) -> Result<()> {
        let g = self.root.graph();
        let mut x =
            g.input(Type::F32, &[Named("batch"), Fixed(FRAMES / 2), Fixed(ROW[0]), Fixed(ROW[1])]);
        for layer in 4..7 {
            x = self.conv(x, layer, layer < 6)?;
        }
        x = x.with("ReduceMax", g.ints(&[1, 2])).reshape(&[0, -1]);
        for name in ["dense", "dense_1", "dense_3"] {
            let weight = |user, rank| {
                self.root.parameter(
                    &format!("mos_estimator_logpow/{name}/{user}/ReadVariableOp/resource:0"),
                    rank,
                )
            };
            // The first layer's input is not negative, so this ReLU does nothing to it.
            x = x.apply("Relu").matmul(weight("MatMul", 2)?) + weight("BiasAdd", 1)?;
        }
        g.output(Type::F32, x);
        Ok(())
    }

    /// A 3×3 convolution and ReLU over `[batch, time, frequency, channels]`, and a 2×2 max pool if it `pools`.
    fn conv(&self, x: Value<'g>, layer: usize, pools: bool) -> Result<Value<'g>> {
        let name = if layer == 0 { "conv2d".into() } else { format!("conv2d_{layer}") };
        let (kernel, bias) = (format!("{name}/kernel:0"), format!("{name}/bias:0"));
        let (g, root) = (self.root.graph(), &self.root);
        if self.has_kernels {
            return Ok(x.conv3x3_relu(
                &root.tensor(&kernel, 4)?,
                &root.tensor(&bias, 1)?.values,
                pools,
            ));
        }
        // ONNX Runtime drops the transposes between one layer and the next.
        let inputs =
            [x.transpose(&[0, 3, 1, 2]), root.parameter(&kernel, 4)?, root.parameter(&bias, 1)?];
        let mut x = g.op("Conv", &inputs, &[("pads", Ints(&[1; 4]))]).apply("Relu");
        if pools {
            x = g.op(
                "MaxPool",
                &[x],
                &[("kernel_shape", Ints(&[2, 2])), ("strides", Ints(&[2, 2]))],
            );
        }
        Ok(x.transpose(&[0, 2, 3, 1]))
    }
}
