//! The process's one copy of ONNX Runtime.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ort::environment::Environment;
use ort::logging::LogLevel;

use super::library::{self, Build};
use super::telemetry;
use crate::error::{Error, ErrorKind, Result};
use crate::nn::lazy::Lazy;

/// A process can have only one library and one environment, ever.
static RUNTIME: Lazy<Runtime> = Lazy::new();

/// How ONNX Runtime's arena, CUDA, cuBLAS, cuDNN and C++ say that memory ran out. ONNX Runtime
/// reports all of them as one status code, so this is where their texts become an [`ErrorKind`].
const OUT_OF_MEMORY: [&str; 7] = [
    "Failed to allocate memory",
    "Available memory of",
    "out of memory",
    "ALLOC_FAILED",
    "the resource allocation failed",
    "_ALLOCATION_FAILED",
    "bad_alloc",
];

/// The loaded library, and its environment.
pub struct Runtime {
    pub(super) environment: Environment,
    pub(super) build: Build,
    path: PathBuf,
}

impl Runtime {
    /// Fetches and loads `build`, unless a build that runs on the same devices is loaded.
    pub fn get(build: Build) -> Result<Arc<Self>> {
        let runtime = RUNTIME.get_or_load(|| Self::load(build))?;
        match (runtime.build, build) {
            (Build::Cpu, Build::Cuda) => Err(Error::model(
                "this process has loaded ONNX Runtime for the CPU alone, so it cannot use a GPU; start the session that needs one first",
            )),
            _ => Ok(runtime),
        }
    }

    fn load(build: Build) -> Result<Self> {
        telemetry::keep_off();
        let path = library::find(build)?;
        let builder = ort::init_from(&path).map_err(|error| {
            Error::model(format!("cannot load ONNX Runtime from {}: {error}", path.display()))
        })?;
        let environment = builder.with_name("earrow").with_telemetry(false).build()?;
        // Errors come back as results; logged as well, they would be printed twice.
        environment.set_log_level(LogLevel::Fatal);
        Ok(Self { environment, build, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl<R> From<ort::Error<R>> for Error {
    fn from(error: ort::Error<R>) -> Self {
        let message = error.message().trim_end();
        let kind = match OUT_OF_MEMORY.iter().any(|sign| message.contains(sign)) {
            true => ErrorKind::OutOfMemory,
            false => ErrorKind::Model,
        };
        Self::new(kind, format_args!("ONNX Runtime: {message}"))
    }
}
