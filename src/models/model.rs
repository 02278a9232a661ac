//! What every family of model starts from: its files, its place, and the way to a loaded graph.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use itertools::Itertools;
use parking_lot::Mutex;

use super::checkpoint::Checkpoint;
use super::device::Lane;
use super::graph::{self, Graph};
use super::opened::Opened;
use super::room::{Lease, Needs, Room};
use super::runtime::{Build, Output, Purpose, Runtime, Session, Tensor};
use super::weights::Weights;
use super::{ModelId, Precision, home};
use crate::error::{About, Error, ErrorKind, Result};
use crate::workers::Workers;

/// The file of a model that is one graph.
const GRAPH: &str = "model.onnx";
/// What such a model takes for half a minute of audio.
const USUAL_WORK_BYTES: usize = 512 << 20;

/// Where and how a model runs.
pub struct Placement {
    pub build: Build,
    pub precision: Precision,
    pub lanes: Vec<Lane>,
    /// The threads that prepare its input.
    pub workers: Workers,
    pub room: Arc<Room>,
    /// The session's other models.
    pub others: Weak<Opened>,
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lanes.iter().format(", ").fmt(f)
    }
}

pub struct Model {
    pub id: ModelId,
    pub checkpoint: Checkpoint,
    pub placement: Placement,
}

/// What all models can do, whatever they are for.
pub trait Loadable: Send + Sync {
    fn id(&self) -> &ModelId;

    /// Fetches the weights and builds the graphs, unless that has been done. Gives where those are.
    fn build(&self) -> Result<PathBuf>;

    /// Builds the graphs and loads them on each device, unless that has been done.
    fn load(&self) -> Result<()>;
}

impl Model {
    /// Refuses a checkpoint whose `model_type` is not `family`, which goes by this `name`.
    pub fn expect_family(&self, family: &str, name: &str) -> Result<()> {
        match self.checkpoint.family()? {
            found if found == family => Ok(()),
            found => Err(Error::invalid(format!(
                "{} is not {name} checkpoint: its model_type is {found}",
                self.id.name
            ))),
        }
    }

    /// The cached folder that `build` fills from the `weights`. `variant` tells it from the model's others.
    pub fn graphs(
        &self,
        variant: &str,
        weights: impl FnOnce(&Checkpoint) -> Result<Vec<PathBuf>>,
        build: impl FnOnce(&Path, &Weights) -> Result<()>,
    ) -> Result<PathBuf> {
        let (ModelId { name, revision, .. }, precision) = (&self.id, self.placement.precision);
        let label = name.rsplit(['/', '\\']).next().unwrap_or(name);
        home::entry(
            &format!("graphs/{label}-{revision}-{precision}{variant}-v{}", graph::VERSION),
            |folder| {
                let weights = Weights::open(&weights(&self.checkpoint)?).about(name)?;
                tracing::info!("building {precision} graphs of {name} (first use only)");
                build(folder, &weights).about(name)?;
                self.checkpoint.check_unchanged()
            },
        )
    }

    /// The same for one graph. Gives its file.
    pub fn graph(
        &self,
        variant: &str,
        weights: impl FnOnce(&Checkpoint) -> Result<Vec<PathBuf>>,
        describe: impl FnOnce(&Graph, &Weights) -> Result<()>,
    ) -> Result<PathBuf> {
        let folder = self.graphs(variant, weights, |folder, weights| {
            Graph::write(&folder.join(GRAPH), |g| describe(g, weights))
        });
        Ok(folder?.join(GRAPH))
    }

    /// Counts the files at `graphs` against the host's memory, unless they go to cards. One thread's
    /// work takes from `least` to `most`.
    pub fn admit(&self, graphs: &Path, least: usize, most: usize) -> Result<Option<Lease>> {
        let Placement { lanes, room, workers, others, .. } = &self.placement;
        let files = walkdir::WalkDir::new(graphs).into_iter().flatten();
        let weights = files.filter_map(|file| Some(file.metadata().ok()?.len() as usize)).sum();
        let needs = Needs { weights, least, most: most * workers.threads() };
        let is_on_host = lanes[0].card.is_none();
        if let Some(others) = others.upgrade().filter(|_| !(is_on_host && room.has_ample(needs))) {
            others.close_idle();
        }
        is_on_host.then(|| room.admit(&self.id, needs)).transpose()
    }

    /// What `load` makes on each lane.
    pub fn on_each_lane<T>(&self, load: impl Fn(&Lane) -> Result<T>) -> Result<Vec<T>> {
        let load = |lane| {
            load(lane).map_err(|error| match error.kind() {
                ErrorKind::OutOfMemory => Error::new(
                    error.kind(),
                    format_args!(
                        "{} does not fit in the free memory of {lane}; take a smaller model",
                        self.id
                    ),
                ),
                _ => error.about(lane),
            })
        };
        let loaded = self.placement.lanes.iter().map(load).try_collect()?;
        tracing::info!("using {} on {}", self.id, self.placement);
        Ok(loaded)
    }

    pub fn runner(&self, graph: &Path) -> Result<Runner> {
        let runtime = Runtime::get(self.placement.build)?;
        let float = self.placement.precision.float();
        let own_folder = graph.parent().filter(|_| self.checkpoint.onnx().is_none());
        let lease = self.admit(own_folder.unwrap_or(graph), 0, USUAL_WORK_BYTES)?;
        let sessions = self.on_each_lane(|lane| {
            let session = runtime.session(graph, lane.place(), Purpose::Compute(float))?;
            Ok((session, lane.card.as_ref().map(|_| Mutex::new(()))))
        });
        if own_folder.is_none() {
            self.checkpoint.check_unchanged()?;
        }
        Ok(Runner {
            sessions: sessions?,
            _lease: lease,
            turn: AtomicUsize::new(0),
            room: Arc::clone(&self.placement.room),
        })
    }
}

/// A graph that takes one clip at a time, because padding a batch would change its results.
/// The workers call it themselves: all at once on the CPU, and in turn on each card.
pub struct Runner {
    sessions: Vec<(Session, Option<Mutex<()>>)>,
    turn: AtomicUsize,
    room: Arc<Room>,
    _lease: Option<Lease>,
}

impl Runner {
    /// On the CPU, the run takes about `bytes` of memory.
    pub fn run(&self, inputs: &[Tensor<'_>], bytes: usize) -> Result<Vec<Tensor<'static>>> {
        let turn = self.turn.fetch_add(1, Ordering::Relaxed);
        let (session, card) = &self.sessions[turn % self.sessions.len()];
        let run = || session.run(inputs, std::iter::repeat(Output::Host));
        match card.as_ref().map(Mutex::lock) {
            Some(_card) => run(),
            None => self.room.with(bytes, run),
        }
    }

    /// The number of axes of each input.
    pub fn input_ranks(&self) -> Vec<usize> {
        self.sessions[0].0.input_ranks()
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
