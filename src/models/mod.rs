//! Neural models: fetching them, building their graphs, and running those on ONNX Runtime.

mod checkpoint;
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

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use self::home::folder as cache_folder;
pub use self::hub::DOWNLOAD_TARGET;
pub use self::runtime::library_path as runtime_path;
pub use self::vad::Silero;
use self::whisper::Whisper;
use crate::error::{Error, Result};

/// The arithmetic a model runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    Int8,
    F32,
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "int8" => Ok(Self::Int8),
            "f32" => Ok(Self::F32),
            _ => Err(Error::invalid(format!(
                "unknown precision '{name}'; the CPU has auto, int8 and f32"
            ))),
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Int8 => "int8",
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

/// A name, perhaps a revision, and a precision.
type Request = (String, Option<String>, Precision);

/// The models in use, each loaded once.
#[derive(Default)]
pub struct Models {
    whispers: Mutex<HashMap<Request, Arc<Whisper>>>,
    silero: Lazy<Silero>,
}

impl Models {
    /// The Whisper checkpoint `name`. Its small files are fetched now, its weights when it is loaded.
    ///
    /// What `name` and a missing `precision` leave open is taken from `pinned`, if the model is there.
    pub fn whisper(
        &self,
        name: &str,
        precision: Option<Precision>,
        pinned: &[ModelId],
    ) -> Result<Arc<Whisper>> {
        let (name, revision) = whisper::full_name(name)?;
        let pin = pinned.iter().find(|pin| pin.name == name);
        let revision = revision.or(pin.map(|pin| pin.revision.clone()));
        let precision = precision.or(pin.map(|pin| pin.precision)).unwrap_or(Precision::Int8);

        let key = (name, revision, precision);
        let mut whispers = self.whispers.lock();
        if let Some(whisper) = whispers.get(&key) {
            return Ok(Arc::clone(whisper));
        }
        let whisper = Arc::new(Whisper::open(&key.0, key.1.as_deref(), precision)?);
        whispers.insert(
            (key.0.clone(), Some(whisper.id().revision.clone()), precision),
            Arc::clone(&whisper),
        );
        whispers.insert(key, Arc::clone(&whisper));
        Ok(whisper)
    }

    pub fn silero(&self) -> Result<Arc<Silero>> {
        self.silero.get_or_load(Silero::load)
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
