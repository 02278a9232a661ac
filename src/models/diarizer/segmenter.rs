//! Where people talk, and where one of them may take over from another.

use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;

use super::graph;
use crate::audio::Samples;
use crate::error::Result;
use crate::models::family::{Family, Open};
use crate::nn::graph::Layers;
use crate::nn::runtime::Tensor;
use crate::nn::{
    GraphRunner, Lazy, Loadable, Loader, ModelId, ModelRequest, PlacedModel, Precision, Probe,
    TrialOutput,
};
use crate::speakers::{Piece, Timeline};

pub const FAMILY: Family = Family {
    name: "pyannote",
    short_names: &[("pyannote", NAME)],
    includes: |checkpoint| Ok(checkpoint.name() == NAME),
    open: Open::Other(|loader, _| Ok(Segmenter::open(loader, None, &[])?)),
};

const NAME: &str = "onnx-community/pyannote-segmentation-3.0";
const WEIGHTS: &str = "onnx/model.onnx";
/// What one window takes while it runs.
const WORK_BYTES: usize = 32 << 20;
/// The windows of one recording that are under way at a time: 10 MB of samples.
const GROUP: usize = 16;

/// pyannote's segmentation model.
pub struct Segmenter {
    model: PlacedModel,
    runner: Lazy<GraphRunner>,
}

impl Segmenter {
    pub fn open(
        loader: &Loader,
        precision: Option<Precision>,
        pinned: &[ModelId],
    ) -> Result<Arc<Self>> {
        let request = ModelRequest { name: NAME, precision, variant: 0, pinned };
        loader.open(request, |model| Ok(Arc::new(Self { model, runner: Lazy::new() })))
    }

    /// The pieces of speech in `samples`.
    pub fn pieces(&self, samples: &dyn Samples) -> Result<Vec<Piece>> {
        let mut timeline = Timeline::new(samples.count());
        for starts in timeline.starts().collect_vec().chunks(GROUP) {
            for (&start, probabilities) in
                starts.iter().zip(self.run(samples, starts, timeline.window())?)
            {
                timeline.add(start, probabilities.as_chunks().0);
            }
        }
        Ok(timeline.pieces())
    }

    /// The probabilities in the windows of `len` samples that have these `starts`, with silence after the last sample.
    fn run(&self, samples: &dyn Samples, starts: &[usize], len: usize) -> Result<Vec<Vec<f32>>> {
        let window = |&start: &usize| Tensor::new(&[1, 1, len], samples.read_padded(start, len)?);
        self.runner()?.run_windows(starts.iter().map(window).try_collect()?, WORK_BYTES)
    }

    fn runner(&self) -> Result<Arc<GraphRunner>> {
        self.runner.get_or_load(|| GraphRunner::load_for(&self.model, &self.build()?, WORK_BYTES))
    }
}

impl Loadable for Segmenter {
    fn id(&self) -> &ModelId {
        &self.model.id
    }

    fn build(&self) -> Result<PathBuf> {
        self.model.cached_graph(
            "",
            |checkpoint| Ok(vec![checkpoint.file(WEIGHTS)?]),
            |g, weights| {
                graph::describe(&Layers::new(g, weights, self.model.arithmetic.recurrent_matmul()))
            },
        )
    }

    fn load(&self) -> Result<()> {
        self.runner().map(drop)
    }
}

impl Probe for Segmenter {
    fn probe(self: Arc<Self>, samples: Vec<f32>) -> Result<TrialOutput> {
        Ok(TrialOutput::Scores(
            self.run(&samples, &[0], Timeline::new(samples.len()).window())?.concat(),
        ))
    }
}
