//! Neural models: fetching them, building their graphs, and running those on ONNX Runtime.

mod checkpoint;
mod cuda;
mod device;
mod graph;
mod home;
mod hub;
mod runtime;
mod vad;
mod weights;
mod wheel;
pub mod whisper;

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use self::device::Device;
use self::device::{Hardware, Lane};
pub use self::home::folder as cache_folder;
pub use self::hub::DOWNLOAD_TARGET;
use self::runtime::{Build, Runtime};
pub use self::vad::Silero;
use self::whisper::Whisper;
use crate::error::{Error, Result};
use crate::workers::Workers;

/// The arithmetic a model runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    Int8,
    F16,
    F32,
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "int8" => Ok(Self::Int8),
            "f16" => Ok(Self::F16),
            "f32" => Ok(Self::F32),
            _ => Err(Error::invalid(format!(
                "unknown precision '{name}'; there are auto, int8, f16 and f32"
            ))),
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Int8 => "int8",
            Self::F16 => "f16",
            Self::F32 => "f32",
        })
    }
}

/// Exactly which weights run in which arithmetic. A job stores this, and later runs keep to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ModelId {
    /// A repository, or the absolute path of a folder.
    pub name: String,
    /// A commit, or a hash of a folder's weights.
    pub revision: String,
    pub precision: Precision,
}

impl fmt::Display for ModelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{:.12} ({})", self.name, self.revision, self.precision)
    }
}

/// Where and how a model runs.
struct Placement {
    build: Build,
    precision: Precision,
    lanes: Vec<Lane>,
    /// The threads that prepare its input.
    workers: Workers,
    /// What a batch on one of those may hold.
    batch_memory: usize,
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lanes.iter().format(", ").fmt(f)
    }
}

/// A name, perhaps a revision, and a precision.
type Request = (String, Option<String>, Precision);

/// The models in use, each loaded once.
pub struct Models {
    device: Device,
    /// Starting NVIDIA's driver takes time, which a query with no model should not pay.
    hardware: Lazy<Hardware>,
    workers: Workers,
    batch_memory: usize,
    whispers: Mutex<HashMap<Request, Arc<Whisper>>>,
    silero: Lazy<Silero>,
}

impl Models {
    /// A batch on one of the `workers` may hold `batch_memory` bytes. Cards that `device` names must be usable.
    pub fn new(device: Device, workers: Workers, batch_memory: usize) -> Result<Self> {
        let (hardware, whispers, silero) = Default::default();
        let models = Self { device, hardware, workers, batch_memory, whispers, silero };
        if matches!(models.device, Device::Cuda(_)) {
            models.hardware()?;
        }
        Ok(models)
    }

    /// Models that fetch and build what a GPU needs, on a machine that has none.
    pub fn for_absent_card(workers: Workers) -> Result<Self> {
        let models = Self::new(Device::Cpu, workers, 0)?;
        models.hardware.get_or_load(|| Ok(Hardware::without_its_cards()))?;
        Ok(models)
    }

    fn hardware(&self) -> Result<Arc<Hardware>> {
        self.hardware.get_or_load(|| Hardware::find(&self.device))
    }

    /// The cards that models run on, or `cpu`.
    pub fn device(&self) -> Result<String> {
        let cards = self.hardware()?.cards();
        Ok(if cards.is_empty() { "cpu".into() } else { cards.iter().join(", ") })
    }

    pub fn runtime(&self) -> Result<Arc<Runtime>> {
        Runtime::get(self.hardware()?.build)
    }

    /// The Whisper checkpoint `name`. Its small files are fetched now, its weights when it is loaded.
    ///
    /// What `name` and a missing `precision` leave open is taken from `pinned`, if the model is there.
    pub fn whisper(
        &self,
        name: &str,
        precision: Option<Precision>,
        pinned: &[ModelId],
    ) -> Result<Arc<Whisper>> {
        if precision == Some(Precision::Int8) && matches!(self.device, Device::Cuda(_)) {
            return Err(Error::invalid("int8 is for the CPU; CUDA has f16 and f32"));
        }
        let (name, revision) = whisper::full_name(name)?;
        let pin = pinned.iter().find(|pin| pin.name == name);
        let revision = revision.or(pin.map(|pin| pin.revision.clone()));
        let fastest = match self.hardware()?.build {
            Build::Cpu => Precision::Int8,
            Build::Cuda => Precision::F16,
        };
        let precision = precision.or(pin.map(|pin| pin.precision)).unwrap_or(fastest);

        let key = (name, revision, precision);
        let mut whispers = self.whispers.lock();
        if let Some(whisper) = whispers.get(&key) {
            return Ok(Arc::clone(whisper));
        }
        let placement = self.place(precision)?;
        let whisper = Arc::new(Whisper::open(&key.0, key.1.as_deref(), precision, placement)?);
        whispers.insert(
            (key.0.clone(), Some(whisper.id().revision.clone()), precision),
            Arc::clone(&whisper),
        );
        whispers.insert(key, Arc::clone(&whisper));
        Ok(whisper)
    }

    /// Cards have no int8. A job that began in it stays on the CPU, unless it is told to move.
    fn place(&self, mut precision: Precision) -> Result<Placement> {
        let hardware = self.hardware()?;
        let mut lanes = hardware.cards();
        if precision == Precision::Int8 && matches!(self.device, Device::Cuda(_)) {
            tracing::warn!("this job began in int8, which CUDA does not have; it goes on in f16");
            precision = Precision::F16;
        } else if precision == Precision::Int8 || lanes.is_empty() {
            lanes = vec![Lane { card: None, workers: self.workers.clone() }];
        }
        let (workers, batch_memory) = (self.workers.clone(), self.batch_memory);
        Ok(Placement { build: hardware.build, precision, lanes, workers, batch_memory })
    }

    /// It runs on the CPU whatever the device: its state goes from one frame to the next.
    pub fn silero(&self) -> Result<Arc<Silero>> {
        self.silero.get_or_load(|| Silero::load(&*self.runtime()?))
    }
}

/// A value that is loaded on first use, by one caller. A failure is not remembered.
struct Lazy<T>(Mutex<Option<Arc<T>>>);

impl<T> Lazy<T> {
    const fn new() -> Self {
        Self(Mutex::new(None))
    }

    fn get_or_load(&self, load: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let mut slot = self.0.lock();
        match &*slot {
            Some(value) => Ok(Arc::clone(value)),
            None => Ok(Arc::clone(slot.insert(Arc::new(load()?)))),
        }
    }
}

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self::new()
    }
}
