//! Neural models: fetching them, building their graphs, and running those on ONNX Runtime.

pub mod asr;
mod checkpoint;
mod codec;
mod ctc;
mod cuda;
mod device;
mod graph;
mod model;
mod names;
mod opened;
mod pickle;
mod registry;
mod room;
mod runtime;
mod speaker;
mod tokenizer;
mod torch;
mod transcript;
mod trial;
mod vad;
mod weights;
mod wheel;
pub mod whisper;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use self::codec::{Chunking, Codec};
pub use self::ctc::Ctc;
pub use self::device::Device;
pub use self::model::Loadable;
pub use self::registry::{Models, Recognizer};
pub use self::room::Room;
pub use self::runtime::kernels;
pub use self::speaker::Speaker;
pub use self::tokenizer::Tokenizer;
#[cfg(feature = "fuzzing")]
pub use self::torch::tensors as torch_tensors;
pub use self::transcript::{Timed, Transcript};
pub use self::vad::Silero;
pub use self::wheel::use_python;
use crate::error::{Error, Result};
use crate::home;
use crate::hub;

/// The arithmetic a model runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    Int8,
    F16,
    F32,
}

impl Precision {
    /// The type of a graph's activations.
    fn float(self) -> graph::Type {
        if self == Self::F16 { graph::Type::F16 } else { graph::Type::F32 }
    }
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
