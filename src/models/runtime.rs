//! ONNX Runtime: finding its library, loading it, and running sessions from many threads.

use std::ffi::{CString, c_char};
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};

use ort::AsPointer;
use ort::environment::Environment;
use ort::logging::LogLevel;
use ort::session::SessionInputValue;
use ort::value::{DynValue, Outlet, PrimitiveTensorElementType, TensorRef};

use super::{Lazy, home, wheel};
use crate::error::{About, Error, Result};

const VERSION: &str = "1.32.0";

/// A process can have only one environment, ever.
static ENVIRONMENT: Lazy<Environment> = Lazy::new();

/// ONNX Runtime's library: `ORT_DYLIB_PATH`, or the one in the cache, which is fetched if need be.
pub fn library_path() -> Result<PathBuf> {
    if let Some(path) = std::env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()) {
        return Ok(path.into());
    }
    let file = match std::env::consts::OS {
        "windows" => "onnxruntime.dll".to_owned(),
        "macos" => format!("libonnxruntime.{VERSION}.dylib"),
        _ => format!("libonnxruntime.so.{VERSION}"),
    };
    let entry = format!(
        "runtime/onnxruntime-{VERSION}-{}-{}",
        std::env::consts::OS,
        std::env::consts::ARCH
    );
    let folder = home::entry(&entry, |folder| {
        wheel::extract(&format!("onnxruntime=={VERSION}"), folder, |name| name == file)?;
        match folder.join(&file).exists() {
            true => Ok(()),
            false => {
                Err(Error::model(format!("ONNX Runtime's wheel has no {file}; set ORT_DYLIB_PATH")))
            }
        }
    })?;
    Ok(folder.join(file))
}

fn load_environment() -> Result<Environment> {
    let path = library_path()?;
    let builder = ort::init_from(&path).map_err(|error| {
        Error::model(format!("cannot load ONNX Runtime from {}: {error}", path.display()))
    })?;
    let environment = builder.with_name("earrow").with_telemetry(false).build()?;
    // Errors come back as results; logged as well, they would be printed twice.
    environment.set_log_level(LogLevel::Fatal);
    Ok(environment)
}

impl<R> From<ort::Error<R>> for Error {
    fn from(error: ort::Error<R>) -> Self {
        Self::model(format!("ONNX Runtime: {}", error.message().trim_end()))
    }
}

/// An input of a session.
pub type Input<'a> = SessionInputValue<'a>;

/// Lends `data` to a session as a tensor of `shape`.
pub fn input<'a, T>(shape: &[usize], data: &'a [T]) -> Result<Input<'a>>
where
    T: PrimitiveTensorElementType + Clone + std::fmt::Debug + 'static,
{
    Ok(TensorRef::from_array_view((shape.to_vec(), data))?.into())
}

/// The values of an f32 output.
pub fn floats(output: &DynValue) -> Result<&[f32]> {
    Ok(output.try_extract_tensor::<f32>()?.1)
}

/// A graph on the CPU. Each call runs on its caller's thread alone, and all share one copy of the
/// weights, so results do not depend on the number of threads and memory hardly does.
pub struct Session {
    session: ort::session::Session,
    input_names: Vec<CString>,
    output_names: Vec<CString>,
}

impl Session {
    pub fn load(path: &Path) -> Result<Self> {
        let environment = ENVIRONMENT.get_or_load(load_environment)?;
        let session = ort::session::Session::builder(&environment)?
            .with_intra_threads(1)?
            .with_inter_threads(1)?
            // Patterns are planned per input shape, and a decoder's shapes change at every step.
            .with_memory_pattern(false)?
            .commit_from_file(path)
            .about(path.display())?;
        let names = |outlets: &[Outlet]| {
            outlets
                .iter()
                .map(|outlet| CString::new(outlet.name()).map_err(Error::internal))
                .collect::<Result<_>>()
        };
        Ok(Self {
            input_names: names(session.inputs())?,
            output_names: names(session.outputs())?,
            session,
        })
    }

    /// Runs the graph. Inputs and outputs are in the graph's order.
    ///
    /// `ort` asks for `&mut` here because some providers cannot run concurrently. The CPU's can, so
    /// this calls the C API directly.
    pub fn run(&self, inputs: &[Input<'_>]) -> Result<Vec<DynValue>> {
        if inputs.len() != self.input_names.len() {
            return Err(Error::internal("a graph was given the wrong number of inputs"));
        }
        let pointers = |names: &[CString]| {
            names.iter().map(|name| name.as_ptr()).collect::<Vec<*const c_char>>()
        };
        let (input_names, output_names) =
            (pointers(&self.input_names), pointers(&self.output_names));
        let values: Vec<_> = inputs.iter().map(|input| input.ptr()).collect();
        let mut outputs = vec![ptr::null_mut(); output_names.len()];
        // SAFETY: every array has the length passed with it and outlives the call, and `Run` is
        // thread-safe on the CPU provider. On success each output is a new value that we own.
        unsafe {
            ort::Error::result_from_status((ort::api().Run)(
                self.session.ptr().cast_mut(),
                ptr::null(),
                input_names.as_ptr(),
                values.as_ptr(),
                values.len(),
                output_names.as_ptr(),
                output_names.len(),
                outputs.as_mut_ptr(),
            ))?;
            let owned = |output| DynValue::from_ptr(output, Some(self.session.allocator()));
            Ok(outputs.into_iter().filter_map(NonNull::new).map(owned).collect())
        }
    }
}
