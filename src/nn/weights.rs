//! Reading weights from safetensors, PyTorch and ONNX files. Nothing in a pickle is run.

use std::cell::Cell;
use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use half::{bf16, f16};
use memmap2::Mmap;
use pytorch_reader::{DType, PytorchReader};
use safetensors::{Dtype, SafeTensors};

use super::onnx::tensors_in;
use crate::error::{About, Error, Result};

/// Reading more numbers than this takes long enough for its progress to be shown.
const MANY: usize = 300_000_000;

/// A tensor of weights, in row-major order.
pub struct Weight {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

/// The tensors of a checkpoint by name. Each is read when it is asked for.
pub struct Weights {
    tensors: HashMap<String, Stored>,
    /// The numbers in all tensors, and in those that have been read.
    total: usize,
    read: Cell<usize>,
}

/// A tensor that is still in its file.
struct Stored {
    path: PathBuf,
    shape: Vec<usize>,
    /// `None` for a type that weights do not have.
    float: Option<Float>,
    data: Data,
}

#[derive(Clone, Copy)]
enum Float {
    F32,
    F16,
    Bf16,
}

enum Data {
    Safetensors(Arc<Mmap>, Range<usize>),
    Pytorch(pytorch_reader::Tensor),
    /// From an ONNX file, which is read whole.
    Read(Vec<f32>),
}

impl Weights {
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let mut tensors = HashMap::new();
        for path in paths {
            tensors.extend(match path.extension().and_then(|suffix| suffix.to_str()) {
                Some("safetensors") => safetensors_in(path)?,
                Some("onnx") => onnx_tensors_in(path)?,
                _ => pytorch_tensors_in(path)?,
            });
        }
        let total = tensors.values().map(|stored| stored.shape.iter().product::<usize>()).sum();
        Ok(Self { tensors, total, read: Cell::new(0) })
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    /// Refuses a tensor `name` that is there with another `shape`.
    pub fn check(&self, name: &str, shape: &[usize]) -> Result<()> {
        match self.tensors.get(name).filter(|stored| stored.shape != shape) {
            None => Ok(()),
            Some(stored) => Err(Error::invalid(format!(
                "{name} has the shape {:?}, where the model's configuration makes it {shape:?}",
                stored.shape
            ))),
        }
    }

    /// The tensor `name`, which must have `rank` dimensions, as f32.
    pub fn get(&self, name: &str, rank: usize) -> Result<Weight> {
        let fits = |stored: &&Stored| stored.shape.len() == rank && !stored.shape.contains(&0);
        let Stored { path, shape, float, data } =
            self.tensors.get(name).filter(fits).ok_or_else(|| {
                Error::invalid(format!("the weights have no {name} of {rank} dimensions"))
            })?;
        let float =
            float.ok_or_else(|| Error::invalid(format!("{name} is not f32, f16 or bf16")))?;
        let values = match data {
            Data::Safetensors(file, bytes) => float.decode(&file[bytes.clone()]),
            Data::Read(values) => values.clone(),
            Data::Pytorch(tensor) => {
                float.decode(&tensor.read().map_err(|why| damaged(path, why))?)
            }
        };
        self.count(values.len());
        Ok(Weight { shape: shape.clone(), values })
    }

    /// Notes that so many `numbers` were read, and tells of each fifth of a large checkpoint.
    fn count(&self, numbers: usize) {
        let before = self.read.replace(self.read.get() + numbers);
        let [before, now] = [before, before + numbers].map(|read| 5 * read / self.total);
        if self.total > MANY && before < now && now < 5 {
            tracing::info!("{}% of the weights are converted", 20 * now);
        }
    }
}

impl Float {
    fn decode(self, bytes: &[u8]) -> Vec<f32> {
        let pairs = bytes.as_chunks().0.iter().copied();
        match self {
            Self::F32 => bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
            Self::F16 => pairs.map(|pair| f16::from_le_bytes(pair).to_f32()).collect(),
            Self::Bf16 => pairs.map(|pair| bf16::from_le_bytes(pair).to_f32()).collect(),
        }
    }
}

fn safetensors_in(path: &Path) -> Result<Vec<(String, Stored)>> {
    // SAFETY: the map is only read, and a checkpoint is not edited while a model is built from it.
    let file = File::open(path).and_then(|file| unsafe { Mmap::map(&file) });
    let file = Arc::new(file.about(path.display())?);
    let (header_len, header) =
        SafeTensors::read_metadata(&file).map_err(|why| damaged(path, why))?;
    let start = size_of::<u64>() + header_len;
    let tensors = header.tensors().into_iter().map(|(name, info)| {
        let float = match info.dtype {
            Dtype::F32 => Some(Float::F32),
            Dtype::F16 => Some(Float::F16),
            Dtype::BF16 => Some(Float::Bf16),
            _ => None,
        };
        let (from, to) = info.data_offsets;
        let data = Data::Safetensors(Arc::clone(&file), start + from..start + to);
        (name, Stored { path: path.into(), shape: info.shape.clone(), float, data })
    });
    Ok(tensors.collect())
}

fn pytorch_tensors_in(path: &Path) -> Result<Vec<(String, Stored)>> {
    let reader = PytorchReader::new(path).map_err(|why| damaged(path, why))?;
    if reader.is_empty() {
        return Err(damaged(path, "it is not a dictionary of tensors"));
    }
    let tensors = reader.into_tensors().into_iter().map(|(name, tensor)| {
        let float = match tensor.dtype() {
            DType::F32 => Some(Float::F32),
            DType::F16 => Some(Float::F16),
            DType::BF16 => Some(Float::Bf16),
            _ => None,
        };
        let shape = tensor.shape().into();
        (name, Stored { path: path.into(), shape, float, data: Data::Pytorch(tensor) })
    });
    Ok(tensors.collect())
}

fn onnx_tensors_in(path: &Path) -> Result<Vec<(String, Stored)>> {
    let tensors = tensors_in(path)?.map(|(name, shape, values)| {
        (
            name,
            Stored { path: path.into(), shape, float: Some(Float::F32), data: Data::Read(values) },
        )
    });
    Ok(tensors.collect())
}

fn damaged(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::model(format!("{} is damaged ({why}); delete it to fetch it again", path.display()))
}
