//! Running a model that is one graph, on one clip at a time.

use std::path::Path;
use std::sync::Arc;

use super::batcher::{Batch, BatchModel, Batcher};
use super::model::PlacedModel;
use super::runtime::{Output, Purpose, Runtime, Session, Tensor};
use super::sizing::BatchCost;
use crate::budget::too_large;
use crate::error::{Error, Result};
use crate::workers::Workers;

/// What a model of one graph takes for half a minute of audio.
const USUAL_WORK_BYTES: usize = 512 << 20;

/// A graph whose batches are of one clip, because padding clips to one length would change its results.
pub struct GraphRunner(Arc<Batcher<LoadedGraph>>);

struct LoadedGraph(Session);

/// The inputs of one run, and the memory that it takes.
struct Run {
    inputs: Vec<Tensor<'static>>,
    bytes: usize,
}

impl BatchModel for LoadedGraph {
    type Input = Run;
    type Output = Vec<Tensor<'static>>;

    fn can_share_batch(_: &Run, _: &Run) -> bool {
        false
    }

    fn cost(&self, run: &Run) -> BatchCost {
        BatchCost { fixed_bytes: 0, bytes_per_input: run.bytes, best_size: 1 }
    }

    fn run(&self, batch: &mut Batch<'_, Self>) -> Result<()> {
        let outputs = self.0.run(&batch.input(0).inputs, std::iter::repeat(Output::Host))?;
        batch.answer(0, outputs);
        Ok(())
    }
}

impl GraphRunner {
    /// Loads the file `graph` on each of the model's devices.
    pub fn load(model: &PlacedModel, graph: &Path) -> Result<Self> {
        let runtime = Runtime::get(model.build)?;
        let has_room_for_arena =
            model.memory.for_work() / model.workers.threads() >= 2 * USUAL_WORK_BYTES;
        let purpose = match model.devices[0].gpu {
            None if !has_room_for_arena => Purpose::ComputeInLittleMemory,
            _ => Purpose::Compute(model.arithmetic.float()),
        };
        let own_folder = graph.parent().filter(|_| model.checkpoint.onnx().is_none());
        let batcher = model.batcher(own_folder.unwrap_or(graph), 0..=USUAL_WORK_BYTES, |device| {
            runtime.session(graph, device.provider(), purpose).map(LoadedGraph)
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
        match self.0.host_bytes() {
            Some(limit) if bytes > limit => {
                Err(too_large("running the model on the clip", bytes, limit))
            }
            _ => self.0.run_blocking(Run { inputs, bytes }),
        }
    }

    /// The number of axes of each input.
    pub fn input_ranks(&self) -> Vec<usize> {
        self.0.workers[0].model.0.input_ranks()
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
