//! What every model starts from: its checkpoint, its devices, and the way to loaded graphs.

use std::any::Any;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use itertools::Itertools;

use super::batcher::{BatchModel, Batcher, DeviceWorker};
use super::checkpoint::Checkpoint;
use super::device::ComputeDevice;
use super::graph::{self, Arithmetic, Graph};
use super::id::ModelId;
use super::memory::{MemoryNeeds, ModelMemory, Reservation};
use super::opened::OpenModels;
use super::runtime::{Build, kernels};
use super::sizing::{BatchCost, BatchMemory};
use super::weights::Weights;
use crate::error::{About, Error, ErrorKind, Result};
use crate::home;
use crate::workers::Workers;

/// The file of a model that is one graph.
const GRAPH: &str = "model.onnx";

/// What all models can do, whatever they are for.
pub trait Loadable: Any + Send + Sync {
    fn id(&self) -> &ModelId;

    /// Fetches the weights and builds the graphs, unless that has been done. Gives where those are.
    fn build(&self) -> Result<PathBuf>;

    /// Builds the graphs and loads them on each device, unless that has been done.
    fn load(&self) -> Result<()>;
}

/// A checkpoint, with the devices and the arithmetic that it is to run in.
pub struct PlacedModel {
    pub id: ModelId,
    pub checkpoint: Checkpoint,
    pub arithmetic: Arithmetic,
    /// The CPU, or one or more GPUs.
    pub devices: Vec<ComputeDevice>,
    /// The threads that prepare the model's inputs.
    pub workers: Workers,
    pub build: Build,
    pub(super) memory: Arc<ModelMemory>,
    /// The session's other models.
    pub(super) others: Weak<OpenModels>,
}

impl PlacedModel {
    /// Whether the model's graphs may have earrow's own operators, in whatever arithmetic.
    pub fn has_kernels(&self) -> Result<bool> {
        Ok(self.devices[0].gpu.is_none()
            && self.arithmetic != Arithmetic::F16
            && kernels()?.is_some())
    }

    /// The folder of the model's graphs in the cache, which `build` fills from the files that
    /// `weights` gives if it is not there. `variant` tells it from others of the same checkpoint.
    pub fn cached_graphs(
        &self,
        variant: &str,
        weights: impl FnOnce(&Checkpoint) -> Result<Vec<PathBuf>>,
        build: impl FnOnce(&Path, &Weights) -> Result<()>,
    ) -> Result<PathBuf> {
        let ModelId { name, revision, .. } = &self.id;
        let label = name.rsplit(['/', '\\']).next().unwrap_or(name);
        let (precision, kernels) = match self.arithmetic {
            Arithmetic::F32 => ("f32", ""),
            Arithmetic::F16 => ("f16", ""),
            Arithmetic::Int8 => ("int8", ""),
            Arithmetic::Int8Packed => ("int8", "-packed"),
        };
        let entry =
            format!("graphs/{label}-{revision}-{precision}{kernels}{variant}-v{}", graph::VERSION);
        home::entry(&entry, |folder| {
            let weights = Weights::open(&weights(&self.checkpoint)?).about(name)?;
            tracing::info!("building {precision} graphs of {name} (first use only)");
            build(folder, &weights).about(name)?;
            self.checkpoint.check_unchanged()
        })
    }

    /// Like [`Self::cached_graphs`] for a model that is one graph, which `describe` makes. Gives its file.
    pub fn cached_graph(
        &self,
        variant: &str,
        weights: impl FnOnce(&Checkpoint) -> Result<Vec<PathBuf>>,
        describe: impl FnOnce(&Graph, &Weights) -> Result<()>,
    ) -> Result<PathBuf> {
        let folder = self.cached_graphs(variant, weights, |folder, weights| {
            Graph::write(&folder.join(GRAPH), |g| describe(g, weights))
        });
        Ok(folder?.join(GRAPH))
    }

    /// A batcher over what `load` makes on each device from the files at `graphs`. `work_bytes` is
    /// what one thread of the CPU takes, from one clip to a batch of the best size.
    pub fn batcher<M: BatchModel>(
        &self,
        graphs: &Path,
        work_bytes: RangeInclusive<usize>,
        load: impl Fn(&ComputeDevice) -> Result<M>,
    ) -> Result<Batcher<M>> {
        let reservation = self.reserve(graphs, work_bytes)?;
        let worker = |device: &ComputeDevice| {
            let model = load(device)?;
            Ok(DeviceWorker::new(
                device.clone(),
                model,
                BatchMemory::measure(device, &self.memory)?,
            ))
        };
        let workers = self.devices.iter().map(|device| {
            worker(device).map_err(|error: Error| match error.kind() {
                ErrorKind::OutOfMemory => Error::new(
                    error.kind(),
                    format_args!(
                        "{} does not fit in the free memory of {device}; take a smaller model",
                        self.id
                    ),
                ),
                _ => error.about(device),
            })
        });
        let workers = workers.try_collect()?;
        tracing::info!("using {} on {}", self.id, self.devices.iter().format(", "));
        Ok(Batcher::new(workers, reservation))
    }

    /// Counts the files at `graphs` against the host's memory, unless they go to GPUs. Idle models
    /// are unloaded first, if memory may be short.
    fn reserve(
        &self,
        graphs: &Path,
        work_bytes: RangeInclusive<usize>,
    ) -> Result<Option<Reservation>> {
        let files = walkdir::WalkDir::new(graphs).into_iter().flatten();
        let needs = MemoryNeeds {
            weights: files.filter_map(|file| Some(file.metadata().ok()?.len() as usize)).sum(),
            min_work: *work_bytes.start(),
            max_work: work_bytes.end() * self.workers.threads(),
        };
        let is_on_cpu = self.devices[0].gpu.is_none();
        if let Some(others) =
            self.others.upgrade().filter(|_| !(is_on_cpu && self.memory.has_ample(needs)))
        {
            others.close_idle();
        }
        is_on_cpu.then(|| self.memory.reserve(&self.id, needs)).transpose()
    }

    /// How many inputs keep all devices busy, if a batch on each has this `cost`. Results leave in
    /// order, so for each thread one batch is under way, one is done and one is ready.
    pub fn inputs_under_way(
        &self,
        batch_size: Option<usize>,
        cost: impl Fn(&ComputeDevice) -> BatchCost,
    ) -> usize {
        let batches = self.devices.iter().map(|device| {
            let memory = BatchMemory::at_most(device, &self.memory);
            device.workers.threads() * memory.batch_size(cost(device), batch_size)
        });
        3 * batches.sum::<usize>()
    }
}
