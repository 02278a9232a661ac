//! Asking NVIDIA's driver about its GPUs, which needs nothing that has to be fetched.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;

use libloading::Library;

use super::lazy::Lazy;
use crate::error::{Error, Result};

const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
/// What ONNX Runtime's wheel is built for: CUDA 13.0, which starts at Turing.
const OLDEST_CUDA: c_int = 13_000;
const OLDEST_CAPABILITY: (c_int, c_int) = (7, 5);

// From `cuda.h`.
const STUB_LIBRARY: c_int = 34;
const NO_DEVICE: c_int = 100;
const CAPABILITY_MAJOR: c_int = 75;
const CAPABILITY_MINOR: c_int = 76;

/// The driver starts threads, so it is never unloaded.
static DRIVER: Lazy<Library> = Lazy::new();

/// Calls a function of the driver, whose arguments are each given with their C type, for its status.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr => $type:ty),*)) => {
        // SAFETY: the types are those in `cuda.h`, and each pointer is to as many bytes as is written.
        unsafe {
            let function = $driver.get::<unsafe extern "system" fn($($type),*) -> c_int>(stringify!($name));
            (stringify!($name), function.map_err(Error::model)?($($argument),*))
        }
    };
}

fn check((name, status): (&str, c_int)) -> Result<()> {
    Err(Error::model(match status {
        0 => return Ok(()),
        STUB_LIBRARY => format!("no GPU was found ({LIBRARY} is a stub, not NVIDIA's driver)"),
        NO_DEVICE => "no GPU was found (is CUDA_VISIBLE_DEVICES hiding it?)".into(),
        _ => format!("NVIDIA's driver failed with CUDA error {status} in {name}; see nvidia-smi"),
    }))
}

fn driver() -> Result<std::sync::Arc<Library>> {
    DRIVER.get_or_load(|| {
        // SAFETY: the driver is made to be loaded at run time.
        unsafe { Library::new(LIBRARY) }
            .map_err(|_| Error::model(format!("NVIDIA's driver ({LIBRARY}) was not found")))
    })
}

pub fn has_driver() -> bool {
    driver().is_ok()
}

/// A GPU that CUDA 13 can use.
#[derive(Clone)]
pub struct Gpu {
    pub number: u32,
    pub name: String,
    /// The compute capability, major and minor.
    pub capability: (c_int, c_int),
    handle: c_int,
    /// The version of CUDA that the driver is for.
    driver: c_int,
}

impl Gpu {
    /// Opens the GPU with this `number`, or says what it or its driver lacks.
    pub fn open(number: u32) -> Result<Self> {
        let (driver, mut version, mut count, mut handle) = (driver()?, 0, 0, 0);
        check(call!(driver, cuInit(0 => c_uint)))?;
        check(call!(driver, cuDriverGetVersion(&mut version => *mut c_int)))?;
        if version < OLDEST_CUDA {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            return Err(Error::model(format!(
                "NVIDIA's driver is for CUDA {major}.{minor}, and CUDA 13 is needed (driver 580 or later)"
            )));
        }
        check(call!(driver, cuDeviceGetCount(&mut count => *mut c_int)))?;
        if i64::from(number) >= i64::from(count) {
            return Err(Error::model(format!(
                "there is no GPU {number}: the driver shows {count}, numbered from 0"
            )));
        }
        check(call!(driver, cuDeviceGet(&mut handle => *mut c_int, number as c_int => c_int)))?;

        let mut name = [0_u8; 256];
        let text = name.as_mut_ptr().cast();
        check(call!(driver, cuDeviceGetName(text => *mut c_char, 255 => c_int, handle => c_int)))?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into();
        let attribute = |which| {
            let mut value = 0;
            check(call!(
                driver,
                cuDeviceGetAttribute(&mut value => *mut c_int, which => c_int, handle => c_int)
            ))
            .map(|()| value)
        };
        let (major, minor) = (attribute(CAPABILITY_MAJOR)?, attribute(CAPABILITY_MINOR)?);
        if (major, minor) < OLDEST_CAPABILITY {
            return Err(Error::model(format!(
                "GPU {number}, {name}, has compute capability {major}.{minor}, and CUDA 13 needs 7.5"
            )));
        }
        Ok(Self { number, name, capability: (major, minor), handle, driver: version })
    }

    /// The GPU's model and its driver. GPUs that agree in these compute the same results.
    pub fn description(&self) -> String {
        format!("{}, driver for CUDA {}", self.name, self.driver)
    }

    /// The bytes that no process is using.
    pub fn free_memory(&self) -> Result<usize> {
        let (driver, mut context, mut free, mut total) = (driver()?, ptr::null_mut(), 0, 0);
        // This is the context that ONNX Runtime uses. It lasts as long as the process, so it is not released.
        check(call!(
            driver,
            cuDevicePrimaryCtxRetain(&mut context => *mut *mut c_void, self.handle => c_int)
        ))?;
        check(call!(driver, cuCtxPushCurrent_v2(context => *mut c_void)))?;
        let asked =
            call!(driver, cuMemGetInfo_v2(&mut free => *mut usize, &mut total => *mut usize));
        check(call!(driver, cuCtxPopCurrent_v2(&mut context => *mut *mut c_void)))?;
        check(asked).map(|()| free)
    }
}

impl std::fmt::Display for Gpu {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "cuda:{} ({})", self.number, self.name)
    }
}
