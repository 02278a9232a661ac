//! Finding ONNX Runtime's library, and NVIDIA's with it: in installed Python packages, or in their makers' wheels.

use std::env::consts::{ARCH, OS};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::{home, pypi};

/// `python/pyproject.toml` and `pypi/wheels.sha256` have this version too.
const VERSION: &str = "1.32.0";

/// The wheels that `onnxruntime-gpu[cuda,cudnn]` asks for, less cuFFT's, which no graph here calls.
/// Each has the libraries that are taken from it, in an order in which they can be loaded. The last is
/// the one that the provider asks for.
const NVIDIA: [(&str, &str, &[&str]); 5] = [
    ("nvidia-cuda-runtime", "13.5.76", &["libcudart.so.13"]),
    ("nvidia-cuda-nvrtc", "13.5.79", &["libnvrtc-builtins.so.13.5", "libnvrtc.so.13"]),
    ("nvidia-cublas", "13.11.0.59", &["libcublasLt.so.13", "libcublas.so.13"]),
    ("nvidia-curand", "10.4.5.76", &["libcurand.so.10"]),
    (
        "nvidia-cudnn-cu13",
        "9.29.0.40",
        &[
            "libcudnn_graph.so.9",
            "libcudnn_ops.so.9",
            "libcudnn_cnn.so.9",
            "libcudnn_adv.so.9",
            "libcudnn_ext.so.9",
            "libcudnn_heuristic.so.9",
            "libcudnn_engines_precompiled.so.9",
            "libcudnn_engines_runtime_compiled.so.9",
            "libcudnn_engines_tensor_ir.so.9",
            "libcudnn.so.9",
        ],
    ),
];

/// Which wheel of ONNX Runtime is used.
#[derive(Clone, Copy, PartialEq)]
pub enum Build {
    Cpu,
    /// The build for NVIDIA GPUs, which runs on the CPU too.
    Cuda,
}

impl Build {
    /// Whether this machine can get the build. NVIDIA's libraries are fetched for Linux only.
    pub fn is_obtainable(self) -> bool {
        self == Self::Cpu || OS == "linux" || chosen().is_some()
    }

    /// Whether the CUDA build runs on a GPU of this compute capability. The wheel has no PTX to compile for others.
    pub fn has_kernels_for(major: i32, minor: i32) -> bool {
        let is_in_wheel = match ARCH {
            "aarch64" => matches!((major, minor), (8, 7..) | (9, 0) | (10, _) | (11, 0) | (12, _)),
            _ => matches!((major, minor), (7, 5..) | (8, _) | (9, 0) | (12, 0)),
        };
        is_in_wheel || chosen().is_some()
    }
}

fn chosen() -> Option<PathBuf> {
    std::env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The library to load: `ORT_DYLIB_PATH`, an installed package's, or the one in the cache, which is fetched if need be.
pub fn find(build: Build) -> Result<PathBuf> {
    if let Some(path) = chosen() {
        return Ok(path);
    }
    let library = match OS {
        "windows" => "onnxruntime.dll".to_owned(),
        "macos" => format!("libonnxruntime.{VERSION}.dylib"),
        _ => format!("libonnxruntime.so.{VERSION}"),
    };
    let folder = match build {
        Build::Cpu => {
            // The CUDA build runs on the CPU too, and may have overwritten the other.
            let found = ["onnxruntime", "onnxruntime-gpu"]
                .into_iter()
                .find_map(|package| installed(package, &[&library]));
            found.map_or_else(|| fetch("onnxruntime", VERSION, &[&library]), Ok)?
        }
        Build::Cuda if !build.is_obtainable() => {
            return Err(Error::model(
                "the CUDA runtime is fetched for Linux only; install onnxruntime-gpu, and set ORT_DYLIB_PATH",
            ));
        }
        Build::Cuda => {
            // The libraries of one package share private symbols, so two versions cannot be mixed.
            // Where PyTorch has loaded its own, the provider gets those.
            let absent: Vec<_> = NVIDIA
                .into_iter()
                .filter(|(.., files)| !files.iter().any(|file| is_loaded(file)))
                .collect();
            for (package, version, files) in absent {
                // Another version than ours has other helper libraries, and finds them itself.
                let found = installed(package, &files[files.len() - 1..]);
                let folder = found.map_or_else(|| fetch(package, version, files), Ok)?;
                let paths = files.iter().map(|file| folder.join(file));
                paths.filter(|path| path.exists()).try_for_each(|path| preload(&path))?;
            }
            let files = [
                &library,
                "libonnxruntime_providers_shared.so",
                "libonnxruntime_providers_cuda.so",
            ];
            let found = installed("onnxruntime-gpu", &files);
            found.map_or_else(|| fetch("onnxruntime-gpu", VERSION, &files), Ok)?
        }
    };
    Ok(folder.join(library))
}

/// The folder of `files`, if the installed Python `package` has them all.
fn installed(package: &str, files: &[&str]) -> Option<PathBuf> {
    let paths = pypi::installed_files(package);
    let folder = paths.iter().find(|path| path.ends_with(files[0]))?.parent()?;
    files.iter().all(|file| paths.contains(&folder.join(file))).then(|| folder.into())
}

/// Puts `files` of a wheel in the cache. Each wheel is an entry of its own, so that an interrupted
/// fetch keeps the wheels that it has finished.
fn fetch(package: &str, version: &str, files: &[&str]) -> Result<PathBuf> {
    home::entry(&format!("runtime/{package}-{version}-{OS}-{ARCH}"), |folder| {
        pypi::extract(package, version, files, folder)
    })
}

/// Loads one of NVIDIA's libraries ahead of the CUDA provider.
///
/// The provider asks for libraries by name, and gets those that are loaded before any on the system.
fn preload(path: &Path) -> Result<()> {
    ort::util::preload_dylib(path).map_err(|error| {
        let cause = std::error::Error::source(&error).unwrap_or(&error);
        Error::model(format!("cannot load {}: {cause}", path.display()))
    })
}

#[cfg(unix)]
fn is_loaded(name: &str) -> bool {
    use libloading::os::unix::Library;
    // SAFETY: with this flag nothing is loaded, so no code runs.
    unsafe { Library::open(Some(name), libc::RTLD_NOLOAD | libc::RTLD_LAZY) }.is_ok()
}

#[cfg(not(unix))]
fn is_loaded(_: &str) -> bool {
    false
}
