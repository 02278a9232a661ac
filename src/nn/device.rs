//! The device that was asked for, and the hardware that this comes to.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

use super::cuda::{self, Gpu};
use super::id::Precision;
use super::runtime::{Build, Provider};
use crate::error::{About, Error, Result};
use crate::workers::{Pool, Workers};

/// Where models run. It is parsed from `auto`, `cpu`, `cuda`, or GPUs such as `cuda:0,1`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The first GPU if it is usable, and otherwise the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The NVIDIA GPUs with these numbers, all of which must be usable.
    Cuda(Vec<u32>),
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let gpus = |numbers: &str| {
            let numbers: Option<Vec<u32>> = numbers.split(',').map(|n| n.parse().ok()).collect();
            numbers.filter(|numbers| numbers.iter().all_unique()).map(Self::Cuda)
        };
        let device = match name {
            "auto" => Some(Self::Auto),
            "cpu" => Some(Self::Cpu),
            "cuda" => Some(Self::Cuda(vec![0])),
            _ => name.strip_prefix("cuda:").and_then(gpus),
        };
        device.ok_or_else(|| {
            Error::invalid(format!(
                "unknown device '{name}'; give auto, cpu, cuda, or different cards such as cuda:0,1"
            ))
        })
    }
}

/// The CPU or one GPU, with the threads that run its batches.
#[derive(Clone)]
pub struct ComputeDevice {
    /// `None` for the CPU.
    pub gpu: Option<Gpu>,
    pub workers: Workers,
}

impl ComputeDevice {
    pub fn provider(&self) -> Provider {
        self.gpu.as_ref().map_or(Provider::Cpu, |gpu| Provider::Cuda(gpu.number))
    }
}

impl fmt::Display for ComputeDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.gpu, self.workers.threads()) {
            (Some(gpu), _) => gpu.fmt(f),
            (None, 1) => f.write_str("1 CPU thread"),
            (None, threads) => write!(f, "{threads} CPU threads"),
        }
    }
}

/// The GPUs that models may use, and the build of ONNX Runtime that those need.
pub struct Hardware {
    pub build: Build,
    /// Each GPU has a thread of its own, which leaves all the workers to prepare its audio.
    gpus: Vec<(Gpu, Pool)>,
}

impl Hardware {
    pub fn find(device: &Device) -> Result<Self> {
        let gpus = match device {
            Device::Cuda(numbers) if numbers.is_empty() => {
                return Err(Error::invalid("cannot use CUDA: no card is named"));
            }
            Device::Cuda(numbers) => {
                let gpus = numbers.iter().map(|&number| open_gpu(number));
                gpus.collect::<Result<_>>().about("cannot use CUDA")?
            }
            Device::Auto if Build::Cuda.is_obtainable() && cuda::has_driver() => {
                let explain = |why: &Error| tracing::info!("taking the CPU: {why}");
                open_gpu(0).inspect_err(explain).into_iter().collect()
            }
            Device::Auto | Device::Cpu => Vec::new(),
        };
        let build = if gpus.is_empty() { Build::Cpu } else { Build::Cuda };
        let gpus = gpus.into_iter().map(|gpu| Ok((gpu, Pool::new(1)?)));
        Ok(Self { build, gpus: gpus.collect::<Result<_>>()? })
    }

    /// The CUDA build without a GPU, for filling the caches of another machine that has one.
    pub fn with_absent_gpu() -> Self {
        Self { build: Build::Cuda, gpus: Vec::new() }
    }

    pub fn fastest_precision(&self) -> Precision {
        if self.build == Build::Cuda { Precision::F16 } else { Precision::Int8 }
    }

    pub fn gpus(&self) -> Vec<ComputeDevice> {
        let device = |(gpu, pool): &(Gpu, Pool)| ComputeDevice {
            gpu: Some(gpu.clone()),
            workers: pool.workers().clone(),
        };
        self.gpus.iter().map(device).collect()
    }
}

/// Opens the GPU with this `number`, if ONNX Runtime can use it.
fn open_gpu(number: u32) -> Result<Gpu> {
    let gpu = Gpu::open(number)?;
    let (name, (major, minor)) = (&gpu.name, gpu.capability);
    match Build::has_kernels_for(major, minor) {
        true => Ok(gpu),
        false => Err(Error::model(format!(
            "GPU {number}, {name}, has compute capability {major}.{minor}, for which ONNX Runtime's wheel has no kernels; set ORT_DYLIB_PATH to a build that has"
        ))),
    }
}
