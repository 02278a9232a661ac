//! Reading the weights out of a model that its makers have exported to ONNX.

use std::path::Path;

use prost::Message;

use super::proto::{Model, Tensor};
use crate::error::{About, Error, Result};

/// `TensorProto.DataType.FLOAT`.
const F32: i32 = 1;

/// The name, shape and values of each f32 weight that is inside the file at `path`.
pub fn tensors_in(path: &Path) -> Result<impl Iterator<Item = (String, Vec<usize>, Vec<f32>)>> {
    let bytes = std::fs::read(path).about(path.display())?;
    let model = Model::decode(&bytes[..]).map_err(Error::model).about(path.display())?;
    let tensors = model.graph.into_iter().flat_map(|graph| graph.initializer);
    let read = |Tensor { name, dims, raw_data, float_data: mut values, .. }| {
        values.extend(raw_data.as_chunks().0.iter().copied().map(f32::from_le_bytes));
        (name, dims.iter().map(|&len| len as usize).collect(), values)
    };
    Ok(tensors.filter(|tensor| tensor.data_type == F32).map(read))
}
