//! Reading tensors from safetensors files.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;

use half::{bf16, f16};
use memmap2::Mmap;
use safetensors::{Dtype, SafeTensors};

use crate::error::{About, Error, Result};

/// A row-major tensor.
pub struct Tensor {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

struct Stored {
    file: usize,
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Range<usize>,
}

pub struct Weights {
    files: Vec<Mmap>,
    tensors: HashMap<String, Stored>,
}

impl Weights {
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let mut weights = Self { files: Vec::new(), tensors: HashMap::new() };
        for (file, path) in paths.iter().enumerate() {
            // SAFETY: the map is only read, and a checkpoint is not edited while a model is built from it.
            let map = File::open(path)
                .and_then(|file| unsafe { Mmap::map(&file) })
                .about(path.display())?;
            let (header_len, header) = SafeTensors::read_metadata(&map).map_err(|error| {
                Error::model(format!(
                    "{} is damaged ({error}); delete it to fetch it again",
                    path.display()
                ))
            })?;
            let start = size_of::<u64>() + header_len;
            weights.tensors.extend(header.tensors().into_iter().map(|(name, info)| {
                let bytes = start + info.data_offsets.0..start + info.data_offsets.1;
                (name, Stored { file, dtype: info.dtype, shape: info.shape.clone(), bytes })
            }));
            weights.files.push(map);
        }
        Ok(weights)
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    /// Refuses a tensor `name` that is there with another `shape`.
    pub fn check(&self, name: &str, shape: &[usize]) -> Result<()> {
        match self.tensors.get(name).filter(|stored| stored.shape != shape) {
            None => Ok(()),
            Some(stored) => Err(Error::invalid(format!(
                "{name} has the shape {:?}, where config.json makes it {shape:?}",
                stored.shape
            ))),
        }
    }

    /// The tensor `name`, which must have `rank` dimensions, as f32.
    pub fn get(&self, name: &str, rank: usize) -> Result<Tensor> {
        let stored = self.tensors.get(name).filter(|stored| stored.shape.len() == rank);
        let stored = stored.ok_or_else(|| {
            Error::invalid(format!("the weights have no {name} of {rank} dimensions"))
        })?;
        let bytes = &self.files[stored.file][stored.bytes.clone()];
        let values = match stored.dtype {
            Dtype::F32 => bytes.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x)).collect(),
            Dtype::F16 => {
                bytes.as_chunks().0.iter().map(|&x| f16::from_le_bytes(x).to_f32()).collect()
            }
            Dtype::BF16 => {
                bytes.as_chunks().0.iter().map(|&x| bf16::from_le_bytes(x).to_f32()).collect()
            }
            other => {
                return Err(Error::invalid(format!("{name} is {other}, not f32, f16 or bf16")));
            }
        };
        Ok(Tensor { shape: stored.shape.clone(), values })
    }
}
