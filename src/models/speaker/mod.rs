//! Speaker embeddings: SpeechBrain's x-vector, or a user's graph from a waveform to a vector.

mod graph;

use std::path::PathBuf;
use std::sync::Arc;

use self::graph::x_vector;
use super::family::{Family, Open};
use crate::audio::XVectorMel;
use crate::error::{Error, ErrorKind, Result};
use crate::nn::graph::{Layers, MatMul};
use crate::nn::runtime::Tensor;
use crate::nn::{
    GraphRunner, Lazy, Loadable, Loader, ModelId, ModelRequest, PlacedModel, Precision, Probe,
    TrialOutput, check_length,
};

pub const FAMILY: Family = Family {
    name: "speaker",
    short_names: &[],
    includes: |checkpoint| Ok(checkpoint.onnx().is_some() || checkpoint.find(WEIGHTS)?.is_some()),
    open: Open::Other(|loader, name| Ok(SpeakerEncoder::open(loader, name, &[])?)),
};

const WEIGHTS: &str = "embedding_model.ckpt";
/// The fewest frames that the x-vector takes: a convolution reflects up to three.
const MIN_FRAMES: usize = 4;
/// What the x-vector model takes while it runs: 2 GB an hour.
const BYTES_PER_SAMPLE: usize = 40;

pub struct SpeakerEncoder {
    model: PlacedModel,
    mel: XVectorMel,
    runner: Lazy<GraphRunner>,
}

impl SpeakerEncoder {
    pub const RATE: u32 = XVectorMel::RATE;

    /// Opens the model `name`. Its vectors are for training on, so it always runs in f32.
    pub fn open(loader: &Loader, name: &str, pinned: &[ModelId]) -> Result<Arc<Self>> {
        let request = ModelRequest { name, precision: Some(Precision::F32), variant: 0, pinned };
        loader.open(request, |model| {
            if model.checkpoint.onnx().is_none() {
                model.checkpoint.file(WEIGHTS)?;
            }
            Ok(Arc::new(Self { model, mel: XVectorMel::new(), runner: Lazy::new() }))
        })
    }

    /// Whether it is a user's graph, which may want any rate.
    pub fn is_onnx(&self) -> bool {
        self.model.checkpoint.onnx().is_some()
    }

    /// The unit vector for `samples` at `rate`.
    pub fn embed(&self, samples: Vec<f32>, rate: u32) -> Result<Vec<f32>> {
        let outputs = match self.is_onnx() {
            true => self.run_waveform(samples, rate)?,
            false => self.run_x_vector(&samples)?,
        };
        let vector = outputs[0].numbers()?;
        let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt().max(1e-12);
        Ok(vector.iter().map(|x| x / length).collect())
    }

    fn run_x_vector(&self, samples: &[f32]) -> Result<Vec<Tensor<'static>>> {
        check_length(samples.len(), (MIN_FRAMES - 1) * XVectorMel::HOP, Self::RATE)?;
        let features = self.mel.features(samples);
        let frames = features.len() / XVectorMel::BANDS;
        let (runner, unbiased) = (self.runner()?, frames as f32 / (frames - 1) as f32);
        let inputs = vec![
            Tensor::new(&[1, frames, XVectorMel::BANDS], features)?,
            Tensor::new(&[1], vec![unbiased])?,
        ];
        runner.run(inputs, samples.len() * BYTES_PER_SAMPLE)
    }

    fn run_waveform(&self, samples: Vec<f32>, rate: u32) -> Result<Vec<Tensor<'static>>> {
        let count = samples.len();
        check_length(count, 1, rate)?;
        let runner = self.runner()?;
        let waveform = Tensor::new(&[1, 1, count][3 - runner.input_ranks()[0]..], samples)?;
        // What the graph refuses is taken for a fault of the clip, which is mostly that it is too short.
        runner.run(vec![waveform], count * BYTES_PER_SAMPLE).map_err(|error| match error.kind() {
            ErrorKind::Model => error
                .with_kind(ErrorKind::Data)
                .about(format_args!("the model refused {count} samples")),
            _ => error,
        })
    }

    fn runner(&self) -> Result<Arc<GraphRunner>> {
        self.runner.get_or_load(|| {
            let runner = GraphRunner::load(&self.model, &self.build()?)?;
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

impl Loadable for SpeakerEncoder {
    fn id(&self) -> &ModelId {
        &self.model.id
    }

    fn build(&self) -> Result<PathBuf> {
        if let Some(file) = self.model.checkpoint.onnx() {
            return Ok(file.into());
        }
        self.model.cached_graph(
            "",
            |checkpoint| Ok(vec![checkpoint.file(WEIGHTS)?]),
            |g, weights| x_vector(&Layers::new(g, weights, MatMul::F32)),
        )
    }

    fn load(&self) -> Result<()> {
        self.runner().map(drop)
    }
}

impl Probe for SpeakerEncoder {
    fn probe(self: Arc<Self>, samples: Vec<f32>) -> Result<TrialOutput> {
        self.embed(samples, Self::RATE).map(TrialOutput::Vector)
    }
}
