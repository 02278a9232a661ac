//! SpeechBrain's x-vector.

use itertools::izip;

use crate::audio::XVectorMel;
use crate::error::{Error, Result};
use crate::nn::graph::Attribute::Text;
use crate::nn::graph::Dim::{Fixed, Named};
use crate::nn::graph::{Conv, Layers, Type};
use crate::nn::runtime::Tensor;
use crate::nn::{GraphRunner, check_length};

pub const WEIGHTS: &str = "embedding_model.ckpt";
/// The fewest frames that it takes: a convolution reflects up to three.
const MIN_FRAMES: usize = 4;
/// What it takes while it runs: 2 GB an hour.
const BYTES_PER_SAMPLE: usize = 40;
const KERNELS: [usize; 5] = [5, 3, 3, 1, 1];
const DILATIONS: [usize; 5] = [1, 2, 3, 1, 1];

/// From `[1, frames, bands]` features, and the factor that makes their variance unbiased, to the embedding.
pub fn describe(root: &Layers<'_>) -> Result<()> {
    let (g, block) = (root.graph(), |n: usize| root.at("blocks").at(n));
    if !block(16).at("w").has_weight() {
        return Err(Error::invalid(
            "it is not an x-vector; export another model to .onnx, and give that file",
        ));
    }
    let features = g.input(Type::F32, &[Fixed(1), Named("frames"), Fixed(XVectorMel::BANDS)]);
    let unbiased = g.input(Type::F32, &[Fixed(1)]);

    let mut x = features.transpose(&[0, 2, 1]);
    for (n, kernel, dilation) in izip!((0..).step_by(3), KERNELS, DILATIONS) {
        if let side @ 1.. = (dilation * (kernel - 1) / 2) as i64 {
            x = g.op("Pad", &[x, g.ints(&[0, 0, side, 0, 0, side])], &[("mode", Text("reflect"))]);
        }
        x = block(n).at("conv").conv1d(x, Conv { dilation, ..Conv::default() })?;
        x = block(n + 2).at("norm").batch_norm(x.leaky_relu())?;
    }
    let mean = x.reduce("ReduceMean", 2);
    let variance = ((x - mean) * (x - mean)).reduce("ReduceMean", 2) * unbiased;
    let deviation = variance.apply("Sqrt") + g.scalar(1e-5_f32);
    g.output(
        Type::F32,
        block(16).at("w").linear(g.concat(&[mean, deviation], 1).reshape(&[1, -1]))?,
    );
    Ok(())
}

/// The embedding of `samples`, at any length.
pub fn embed(runner: &GraphRunner, mel: &XVectorMel, samples: &[f32]) -> Result<Vec<f32>> {
    check_length(samples.len(), (MIN_FRAMES - 1) * XVectorMel::HOP, XVectorMel::RATE)?;
    let features = mel.features(samples);
    let frames = features.len() / XVectorMel::BANDS;
    let inputs = vec![
        Tensor::new(&[1, frames, XVectorMel::BANDS], features)?,
        Tensor::new(&[1], vec![frames as f32 / (frames - 1) as f32])?,
    ];
    Ok(runner.run(inputs, samples.len() * BYTES_PER_SAMPLE)?[0].numbers()?.into())
}
