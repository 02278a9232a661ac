//! Speaker embeddings: SpeechBrain's x-vector, or a user's graph from a waveform to a vector.

use std::path::PathBuf;
use std::sync::Arc;

use itertools::izip;

use super::graph::Attribute::{Float, Text};
use super::graph::Dim::{Fixed, Named};
use super::graph::{Conv, Layers, MatMul, Type};
use super::model::{Loadable, Model, Runner, check_length};
use super::runtime::Tensor;
use super::{Lazy, ModelId};
use crate::audio::XVectorMel;
use crate::error::{Error, ErrorKind, Result};

pub const WEIGHTS: &str = "embedding_model.ckpt";
const KERNELS: [usize; 5] = [5, 3, 3, 1, 1];
const DILATIONS: [usize; 5] = [1, 2, 3, 1, 1];
/// A convolution reflects up to three frames.
const LEAST_FRAMES: usize = 4;
/// What the x-vector model takes while it runs: 2 GB an hour.
const BYTES_PER_SAMPLE: usize = 40;

pub struct Speaker {
    model: Model,
    mel: XVectorMel,
    runner: Lazy<Runner>,
}

impl Speaker {
    pub const RATE: u32 = XVectorMel::RATE;

    pub(super) fn open(model: Model) -> Result<Self> {
        if model.checkpoint.onnx().is_none() {
            model.checkpoint.file(WEIGHTS)?;
        }
        Ok(Self { model, mel: XVectorMel::new(), runner: Lazy::new() })
    }

    /// Whether it is a user's graph, which may want any rate.
    pub fn is_onnx(&self) -> bool {
        self.model.checkpoint.onnx().is_some()
    }

    /// A vector of length 1 for `samples` at `rate`.
    pub fn embed(&self, samples: &[f32], rate: u32) -> Result<Vec<f32>> {
        let outputs = match self.is_onnx() {
            true => self.run_waveform(samples, rate)?,
            false => self.run_x_vector(samples)?,
        };
        let vector = outputs[0].numbers()?;
        let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt().max(1e-12);
        Ok(vector.iter().map(|x| x / length).collect())
    }

    fn run_x_vector(&self, samples: &[f32]) -> Result<Vec<Tensor<'static>>> {
        check_length(samples.len(), (LEAST_FRAMES - 1) * XVectorMel::HOP, Self::RATE)?;
        let features = self.mel.features(samples);
        let frames = features.len() / XVectorMel::BANDS;
        let unbiased = [frames as f32 / (frames - 1) as f32];
        self.runner()?.run(
            &[
                Tensor::lend(&[1, frames, XVectorMel::BANDS], &features)?,
                Tensor::lend(&[1], &unbiased)?,
            ],
            samples.len() * BYTES_PER_SAMPLE,
        )
    }

    fn run_waveform(&self, samples: &[f32], rate: u32) -> Result<Vec<Tensor<'static>>> {
        check_length(samples.len(), 1, rate)?;
        let runner = self.runner()?;
        let shape = [1, 1, samples.len()];
        // What the graph refuses is taken for a fault of the clip, which is mostly that it is too short.
        runner
            .run(
                &[Tensor::lend(&shape[3 - runner.input_ranks()[0]..], samples)?],
                samples.len() * BYTES_PER_SAMPLE,
            )
            .map_err(|error| match error.kind() {
                ErrorKind::Model => error
                    .with_kind(ErrorKind::Data)
                    .about(format_args!("the model refused {} samples", samples.len())),
                _ => error,
            })
    }

    fn runner(&self) -> Result<Arc<Runner>> {
        self.runner.get_or_load(|| {
            let runner = self.model.runner(&self.build()?)?;
            match runner.input_ranks()[..] {
                [1..=3] => Ok(runner),
                _ if !self.is_onnx() => Ok(runner),
                _ => Err(Error::invalid(format!(
                    "{} must have one input, a waveform as [samples], [1, samples] or [1, 1, samples]",
                    self.model.id.name
                ))),
            }
        })
    }
}

impl Loadable for Speaker {
    fn id(&self) -> &ModelId {
        &self.model.id
    }

    fn build(&self) -> Result<PathBuf> {
        if let Some(file) = self.model.checkpoint.onnx() {
            return Ok(file.into());
        }
        self.model.graph(
            "",
            |checkpoint| Ok(vec![checkpoint.file(WEIGHTS)?]),
            |g, weights| x_vector(&Layers::new(g, weights, MatMul::F32)),
        )
    }

    fn load(&self) -> Result<()> {
        self.runner().map(drop)
    }
}

/// From `[1, frames, bands]` features, and the factor that makes their variance unbiased, to the embedding.
fn x_vector(root: &Layers<'_>) -> Result<()> {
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
        x = block(n + 2).at("norm").batch_norm(g.op(
            "LeakyRelu",
            &[x],
            &[("alpha", Float(0.01))],
        ))?;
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
