//! Running a model that is one graph: on one clip at a time, or on windows of one length in batches.

use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;

use super::batcher::{Batch, BatchModel, Batcher, Priority};
use super::model::PlacedModel;
use super::runtime::{Output, Purpose, Runtime, Session, Tensor};
use super::sizing::BatchCost;
use crate::budget::too_large;
use crate::error::{Error, Result};
use crate::workers::{Workers, check_wanted};

/// What a model of one graph takes for half a minute of audio.
const USUAL_WORK_BYTES: usize = 512 << 20;
/// The best batch of windows for a GPU. One window already keeps a core busy.
const GPU_BATCH: usize = 64;

/// A graph whose inputs are never padded, because that would change its results.
pub struct GraphRunner(Arc<Batcher<LoadedGraph>>);

struct LoadedGraph {
    session: Session,
    best_size: usize,
}

/// The inputs of one run, and the memory that it takes.
struct Run {
    inputs: Vec<Tensor<'static>>,
    bytes: usize,
    /// Whether it may be stacked, along the first axis of its one input, with others of its shape.
    is_window: bool,
}

impl BatchModel for LoadedGraph {
    type Input = Run;
    type Output = Vec<Tensor<'static>>;

    fn can_share_batch(first: &Run, other: &Run) -> bool {
        first.is_window && other.is_window && first.inputs[0].shape() == other.inputs[0].shape()
    }

    fn cost(&self, run: &Run) -> BatchCost {
        let best_size = if run.is_window { self.best_size } else { 1 };
        BatchCost { fixed_bytes: 0, bytes_per_input: run.bytes, best_size }
    }

    fn run(&self, batch: &mut Batch<'_, Self>) -> Result<()> {
        batch.fill(usize::MAX);
        let (count, to_host) = (batch.len(), std::iter::repeat(Output::Host));
        if count == 1 {
            let outputs = self.session.run(&batch.input(0).inputs, to_host)?;
            batch.answer(0, outputs);
            return Ok(());
        }
        let with_rows = |tensor: &Tensor<'_>, rows| [&[rows], &tensor.shape()[1..]].concat();
        let windows: Vec<&[f32]> =
            (0..count).map(|n| batch.input(n).inputs[0].values()).try_collect()?;
        let stacked = Tensor::new(&with_rows(&batch.input(0).inputs[0], count), windows.concat())?;
        let output = self.session.run([&stacked], to_host)?.swap_remove(0);
        let values = output.values::<f32>()?;
        for (n, row) in values.chunks(values.len() / count).enumerate().rev() {
            batch.answer(n, vec![Tensor::new(&with_rows(&output, 1), row.into())?]);
        }
        Ok(())
    }
}

impl GraphRunner {
    /// Loads the file `graph` on each of the model's devices.
    pub fn load(model: &PlacedModel, graph: &Path) -> Result<Self> {
        Self::load_for(model, graph, USUAL_WORK_BYTES)
    }

    /// Like [`Self::load`] for a graph that usually takes `work_bytes` on each thread.
    pub fn load_for(model: &PlacedModel, graph: &Path, work_bytes: usize) -> Result<Self> {
        let runtime = Runtime::get(model.build)?;
        let has_room_for_arena =
            model.memory.for_work() / model.workers.threads() >= 2 * work_bytes;
        let purpose = match model.devices[0].gpu {
            None if !has_room_for_arena => Purpose::ComputeInLittleMemory,
            _ => Purpose::Compute(model.arithmetic.float()),
        };
        let own_folder = graph.parent().filter(|_| model.checkpoint.onnx() != Some(graph));
        let batcher = model.batcher(own_folder.unwrap_or(graph), 0..=work_bytes, |device| {
            let session = runtime.session(graph, device.provider(), purpose)?;
            let takes_batches =
                session.input_shapes().iter().all(|shape| matches!(shape[..], [None, _, ..]));
            let best_size = if device.gpu.is_some() && takes_batches { GPU_BATCH } else { 1 };
            Ok(LoadedGraph { session, best_size })
        });
        if own_folder.is_none() {
            model.checkpoint.check_unchanged()?;
        }
        batcher.map(|batcher| Self(Arc::new(batcher)))
    }

    /// How many clips keep `workers` busy. A long clip holds up the results behind it, so each has a few.
    pub fn clips_under_way(workers: &Workers) -> usize {
        4 * workers.threads()
    }

    /// Runs the graph, which takes about `bytes` of memory, and waits for its outputs.
    pub fn run(&self, inputs: Vec<Tensor<'static>>, bytes: usize) -> Result<Vec<Tensor<'static>>> {
        self.check_room(bytes)?;
        self.0.run_blocking(Run { inputs, bytes, is_window: false })
    }

    /// The first output for each of `windows`, which are each the graph's one input for a batch of one, and each
    /// take about `bytes`. A GPU runs them in batches with those of other recordings, and idle threads of the CPU share them.
    pub fn run_windows(
        &self,
        windows: Vec<Tensor<'static>>,
        bytes: usize,
    ) -> Result<Vec<Vec<f32>>> {
        check_wanted().and_then(|()| self.check_room(bytes))?;
        let runs =
            windows.into_iter().map(|window| Run { inputs: vec![window], bytes, is_window: true });
        let results = runs.map(|run| self.0.submit(run, None, Priority::Normal)).collect_vec();
        results.into_iter().map(|result| Ok(self.0.wait(result)?[0].numbers()?.into())).collect()
    }

    fn check_room(&self, bytes: usize) -> Result<()> {
        match self.0.host_bytes() {
            Some(limit) if bytes > limit => {
                Err(too_large("running the model on the clip", bytes, limit))
            }
            _ => Ok(()),
        }
    }

    /// The axes of each input, with the lengths of those that are fixed.
    pub fn input_shapes(&self) -> Vec<Vec<Option<usize>>> {
        self.0.workers[0].model.session.input_shapes()
    }
}

/// Refuses a clip of fewer samples than a model's `least`, at its `rate`.
pub fn check_length(samples: usize, least: usize, rate: u32) -> Result<()> {
    let milliseconds = |samples: usize| samples as f64 * 1000.0 / f64::from(rate);
    match samples {
        0 => Err(Error::data("the clip is empty")),
        _ if samples >= least => Ok(()),
        _ => Err(Error::data(format!(
            "the clip is too short: it has {} ms, and the model needs {}",
            milliseconds(samples),
            milliseconds(least)
        ))),
    }
}
