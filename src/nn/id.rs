//! What identifies a model in a job.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// The precision that a model runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Precision {
    /// Quantized to 8 bits. It is the CPU's default, and GPUs do not have it.
    Int8,
    /// Half precision, which is a GPU's default.
    F16,
    /// Single precision.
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

/// Exactly which weights run in which precision. A job stores this, and later runs keep to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ModelId {
    /// A repository or a file in one, an absolute path, or the name of weights from a wheel.
    pub name: String,
    /// A commit, a hash of local weights, or a wheel's version.
    pub revision: String,
    pub precision: Precision,
}

impl ModelId {
    /// The repository, or a folder's own name: rows are shared, and a path tells of the machine.
    pub fn label(&self) -> &str {
        let path = Path::new(&self.name);
        path.file_name()
            .filter(|_| path.is_absolute())
            .and_then(|name| name.to_str())
            .unwrap_or(&self.name)
    }
}

impl fmt::Display for ModelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{:.12} ({})", self.name, self.revision, self.precision)
    }
}
