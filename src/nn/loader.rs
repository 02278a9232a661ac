//! From the name of a model to that model on its devices, opened once for a session.

use std::any::TypeId;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;

use super::checkpoint::Checkpoint;
use super::device::{ComputeDevice, Device, Hardware};
use super::graph::Arithmetic;
use super::id::{ModelId, Precision};
use super::lazy::Lazy;
use super::memory::ModelMemory;
use super::model::PlacedModel;
use super::names::{ShortName, full_name};
use super::opened::{Key, OpenModels};
use super::runtime::{Runtime, kernels};
use super::trial::{self, Probe};
use crate::error::{Error, Result};
use crate::pypi::Packaged;
use crate::workers::Workers;

/// The model that a query asks for.
#[derive(Clone, Copy, Default)]
pub struct ModelRequest<'a> {
    /// A short name, a repository or a path.
    pub name: &'a str,
    /// `None` leaves it to the device.
    pub precision: Option<Precision>,
    /// Tells apart models that are built differently from one checkpoint.
    pub variant: usize,
    /// The models of a job's first run, which decide what `name` and `precision` leave open.
    pub pinned: &'a [ModelId],
}

/// Opens the models of one session, on its devices and within its memory.
pub struct Loader {
    device: Device,
    /// Found on first use: starting NVIDIA's driver takes time, which a query with no model should not pay.
    hardware: Lazy<Hardware>,
    workers: Workers,
    memory: Arc<ModelMemory>,
    short_names: Vec<ShortName>,
    packaged: &'static [Packaged],
    opened: Arc<OpenModels>,
    /// Held while a model is opened, so that queries that start together share it.
    opening: Mutex<()>,
}

impl Loader {
    /// Refuses a `device` that names a GPU which is not usable.
    pub fn new(
        device: Device,
        workers: Workers,
        memory: ModelMemory,
        short_names: Vec<ShortName>,
        packaged: &'static [Packaged],
    ) -> Result<Self> {
        let (memory, (hardware, opened, opening)) = (Arc::new(memory), Default::default());
        let loader =
            Self { device, hardware, workers, memory, short_names, packaged, opened, opening };
        if matches!(loader.device, Device::Cuda(_)) {
            loader.hardware()?;
        }
        Ok(loader)
    }

    /// Has a new loader fetch and build what a GPU needs, on a machine that has none.
    pub fn assume_absent_gpu(&self) -> Result<()> {
        self.hardware.get_or_load(|| Ok(Hardware::with_absent_gpu())).map(drop)
    }

    fn hardware(&self) -> Result<Arc<Hardware>> {
        self.hardware.get_or_load(|| Hardware::find(&self.device))
    }

    /// The device that was asked for.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The threads of the CPU.
    pub fn workers(&self) -> &Workers {
        &self.workers
    }

    /// The GPUs that models run on. With none, they run on the CPU.
    pub fn gpus(&self) -> Result<Vec<ComputeDevice>> {
        Ok(self.hardware()?.gpus())
    }

    pub fn runtime(&self) -> Result<Arc<Runtime>> {
        Runtime::get(self.hardware()?.build)
    }

    /// The checkpoint that `name` means.
    pub fn checkpoint(&self, name: &str) -> Result<Checkpoint> {
        let (name, revision) = full_name(name, &self.short_names)?;
        self.open_checkpoint(&name, revision.as_deref())
    }

    fn open_checkpoint(&self, name: &str, revision: Option<&str>) -> Result<Checkpoint> {
        let Some(weights) = self.packaged.iter().find(|weights| weights.name == name) else {
            return Checkpoint::open(name, revision);
        };
        match revision.filter(|revision| *revision != weights.version) {
            None => Ok(Checkpoint::packaged(weights)),
            Some(other) => Err(Error::invalid(format!(
                "{name} has no revision {other}, only {}",
                weights.version
            ))),
        }
    }

    /// The repository or path that `name` means, and its revision if that is given or `pinned`. Where a
    /// job has a model in several revisions or precisions, its calls name all but the usual one.
    fn resolve(&self, name: &str, pinned: &[ModelId]) -> Result<(String, Option<String>)> {
        let (name, given) = full_name(name, &self.short_names)?;
        let mut revisions =
            pinned.iter().filter(|pin| pin.name == name).map(|pin| pin.revision.clone());
        let revision = revisions.all_equal_value().ok().or(given);
        Ok((name, revision))
    }

    /// What `read` makes of the checkpoint `name`, for something that has no graph, such as a tokenizer.
    pub fn open_files<T: Send + Sync + 'static>(
        &self,
        name: &str,
        pinned: &[ModelId],
        read: impl FnOnce(&Checkpoint) -> Result<T>,
    ) -> Result<Arc<T>> {
        let (name, revision) = self.resolve(name, pinned)?;
        let key = Key { kind: TypeId::of::<T>(), name, revision, precision: None, variant: 0 };
        if let Some(found) = self.opened.get(&key) {
            return Ok(found);
        }
        let checkpoint = self.open_checkpoint(&key.name, key.revision.as_deref())?;
        let made = Arc::new(read(&checkpoint)?);
        self.opened.add(vec![key], checkpoint, &made);
        Ok(made)
    }

    /// The model that `open` makes for `request`, or made earlier. A model's small files are fetched
    /// when it is opened, and its weights when it is loaded.
    pub fn open<T: Probe + ?Sized>(
        &self,
        request: ModelRequest<'_>,
        open: impl Fn(PlacedModel) -> Result<Arc<T>>,
    ) -> Result<Arc<T>> {
        let (name, revision) = self.resolve(request.name, request.pinned)?;
        let fastest = self.hardware()?.fastest_precision();
        let usual = (request.pinned.iter().filter(|pin| pin.name == name))
            .map(|pin| pin.precision)
            .min_by_key(|&pin| (pin != fastest, pin == Precision::F32));
        let (precision, variant) = (request.precision.or(usual), request.variant);
        let key = Key { kind: TypeId::of::<T>(), name, revision, precision, variant };

        let _opening = self.opening.lock();
        if let Some(found) = self.opened.get(&key) {
            return Ok(found);
        }
        let checkpoint = self.open_checkpoint(&key.name, key.revision.as_deref())?;
        let open_on = |precision, gpus| open(self.place(&checkpoint, precision, gpus)?);
        let mut precision = key.precision.unwrap_or(fastest);
        let mut gpus = self.gpus_for(precision)?;
        if let Some(why) =
            trial::objection(&checkpoint.id(precision), &gpus, |gpus| open_on(precision, gpus))?
        {
            if self.device != Device::Auto {
                return Err(Error::model(format!("{why}; use --device cpu")));
            }
            tracing::warn!("taking the CPU: {why}");
            (precision, gpus) = (key.precision.unwrap_or(Precision::Int8), Vec::new());
        }
        let model = open_on(precision, gpus)?;
        // A job asks again, and then names what was chosen.
        let revisions = [key.revision.clone(), Some(model.id().revision.clone())];
        let keys = revisions.into_iter().cartesian_product([key.precision, Some(precision)]);
        let keys = keys.map(|(revision, precision)| Key { revision, precision, ..key.clone() });
        self.opened.add(keys.collect(), checkpoint, &model);
        Ok(model)
    }

    /// The GPUs for a model in `precision`. They have no int8, so a job that began in it stays on
    /// the CPU, unless it is told to move.
    fn gpus_for(&self, precision: Precision) -> Result<Vec<ComputeDevice>> {
        match (precision, &self.device) {
            (Precision::Int8, Device::Cuda(_)) => {
                tracing::warn!(
                    "this job began in int8, which CUDA does not have; it goes on in f16"
                );
            }
            (Precision::Int8, _) => return Ok(Vec::new()),
            _ => {}
        }
        self.gpus()
    }

    /// Places `checkpoint` on these `gpus`, or without any on the CPU.
    fn place(
        &self,
        checkpoint: &Checkpoint,
        precision: Precision,
        gpus: Vec<ComputeDevice>,
    ) -> Result<PlacedModel> {
        let arithmetic = match precision {
            Precision::F32 => Arithmetic::F32,
            Precision::Int8 if gpus.is_empty() => {
                kernels()?.map_or(Arithmetic::Int8, |_| Arithmetic::Int8Packed)
            }
            Precision::Int8 | Precision::F16 => Arithmetic::F16,
        };
        let cpu = ComputeDevice { gpu: None, workers: self.workers.clone() };
        Ok(PlacedModel {
            id: checkpoint.id(precision),
            checkpoint: checkpoint.clone(),
            arithmetic,
            devices: if gpus.is_empty() { vec![cpu] } else { gpus },
            workers: self.workers.clone(),
            build: self.hardware()?.build,
            memory: Arc::clone(&self.memory),
            others: Arc::downgrade(&self.opened),
        })
    }
}
