//! Reading tensors from safetensors files and PyTorch's.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;

use half::{bf16, f16};
use memmap2::Mmap;
use safetensors::{Dtype, SafeTensors};

use super::torch;
use crate::error::{About, Error, Result};

/// A row-major tensor.
pub struct Tensor {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

/// A tensor in a file.
pub struct Stored {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    /// The elements from one index of each axis to the next.
    pub strides: Vec<usize>,
    /// From its first element on.
    pub bytes: Range<usize>,
}

pub struct Weights {
    files: Vec<Mmap>,
    /// Each with the position of its file.
    tensors: HashMap<String, (usize, Stored)>,
}

impl Weights {
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let mut weights = Self { files: Vec::new(), tensors: HashMap::new() };
        for (file, path) in paths.iter().enumerate() {
            // SAFETY: the map is only read, and a checkpoint is not edited while a model is built from it.
            let map = File::open(path)
                .and_then(|file| unsafe { Mmap::map(&file) })
                .about(path.display())?;
            let tensors = match path.extension().is_some_and(|suffix| suffix == "safetensors") {
                true => safe_tensors(&map),
                false => torch::tensors(&map),
            };
            let tensors = tensors.map_err(|error| {
                Error::model(format!(
                    "{} is damaged ({error}); delete it to fetch it again",
                    path.display()
                ))
            })?;
            weights
                .tensors
                .extend(tensors.into_iter().map(|(name, stored)| (name, (file, stored))));
            weights.files.push(map);
        }
        Ok(weights)
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    /// Refuses a tensor `name` that is there with another `shape`.
    pub fn check(&self, name: &str, shape: &[usize]) -> Result<()> {
        match self.tensors.get(name).filter(|(_, stored)| stored.shape != shape) {
            None => Ok(()),
            Some((_, stored)) => Err(Error::invalid(format!(
                "{name} has the shape {:?}, where the model's configuration makes it {shape:?}",
                stored.shape
            ))),
        }
    }

    /// The tensor `name`, which must have `rank` dimensions, as f32.
    pub fn get(&self, name: &str, rank: usize) -> Result<Tensor> {
        let stored = self
            .tensors
            .get(name)
            .filter(|(_, stored)| stored.shape.len() == rank && !stored.shape.contains(&0));
        let (file, Stored { dtype, shape, strides, bytes }) = stored.ok_or_else(|| {
            Error::invalid(format!("the weights have no {name} of {rank} dimensions"))
        })?;
        let bytes = self.files[*file].get(bytes.clone()).unwrap_or_default();
        let values = match dtype {
            Dtype::F32 => gather(bytes, shape, strides, f32::from_le_bytes),
            Dtype::F16 => gather(bytes, shape, strides, |x| f16::from_le_bytes(x).to_f32()),
            Dtype::BF16 => gather(bytes, shape, strides, |x| bf16::from_le_bytes(x).to_f32()),
            other => {
                return Err(Error::invalid(format!("{name} is {other}, not f32, f16 or bf16")));
            }
        };
        let values =
            values.ok_or_else(|| Error::model(format!("{name} is larger than its data")))?;
        Ok(Tensor { shape: shape.clone(), values })
    }
}

fn safe_tensors(file: &[u8]) -> Result<Vec<(String, Stored)>> {
    let (header_len, header) = SafeTensors::read_metadata(file).map_err(Error::model)?;
    let start = size_of::<u64>() + header_len;
    let tensors = header.tensors().into_iter().map(|(name, info)| {
        let bytes = start + info.data_offsets.0..start + info.data_offsets.1;
        let strides = (1..=info.shape.len()).map(|axis| info.shape[axis..].iter().product());
        (
            name,
            Stored {
                dtype: info.dtype,
                shape: info.shape.clone(),
                strides: strides.collect(),
                bytes,
            },
        )
    });
    Ok(tensors.collect())
}

/// The elements in row-major order, unless one lies outside `bytes`.
fn gather<const WIDTH: usize>(
    bytes: &[u8],
    shape: &[usize],
    strides: &[usize],
    convert: impl Fn([u8; WIDTH]) -> f32,
) -> Option<Vec<f32>> {
    let elements = bytes.as_chunks().0;
    let count = shape.iter().try_fold(1_usize, |count, &len| count.checked_mul(len))?;
    let mut axes = shape.iter().zip(strides);
    let last = axes.clone().try_fold(0_usize, |last, (len, stride)| {
        last.checked_add((len - 1).checked_mul(*stride)?)
    })?;
    let (&row_len, &step) = axes.next_back().filter(|_| shape.len() == strides.len())?;
    if count > elements.len() || last >= elements.len() {
        return None;
    }
    let rows = axes.fold(vec![0], |starts: Vec<usize>, (&len, &stride)| {
        starts.iter().flat_map(|start| (0..len).map(move |n| start + n * stride)).collect()
    });
    let mut values = Vec::with_capacity(count);
    for start in rows {
        values.extend((0..row_len).map(|n| convert(elements[start + n * step])));
    }
    Some(values)
}
