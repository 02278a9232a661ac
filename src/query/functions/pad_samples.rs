use std::sync::Arc;

use arrow::array::{AsArray, Float32Array};
use arrow::datatypes::{DataType, Float32Type, Int64Type};

use super::padding::Padder;
use super::values::{keys, lists};
use crate::error::{Error, Result};
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::udf::{Argument, Body, Function, Kernel};

pub const PAD_SAMPLES: Function = Function {
    name: "pad_samples",
    syntax: "pad_samples(samples, length [, options])",
    description: "The samples, with zeros after them to make `length`.",
    example: "SELECT pad_samples(samples(audio, 16000), 480000, {random_shift: true, key: key}) FROM read_dataset('out')",
    arguments: &[Argument::List, Argument::Integer],
    constants: &[],
    options: Padder::OPTIONS,
    returns: || DataType::new_list(DataType::Float32, true),
    body: Body::Pure(bind),
};

fn bind(options: &Options, _: &Arc<Engine>) -> Result<Kernel> {
    let padder = Padder::new(options)?;
    Ok(Box::new(move |columns| {
        let clips =
            arrow::compute::cast(&columns[0], &DataType::new_list(DataType::Float32, true))?;
        let (mut padded, mut lengths) = (Vec::new(), Vec::new());
        for ((clip, length), key) in clips
            .as_list::<i32>()
            .iter()
            .zip(columns[1].as_primitive::<Int64Type>())
            .zip(&keys(&columns[2])?)
        {
            lengths.push(length.filter(|_| clip.is_some()).map(|length| length as usize));
            let Some((clip, length)) = clip.zip(length) else { continue };
            let samples = clip.as_primitive::<Float32Type>().values();
            let (left, _) = padder.sides(samples.len() as i64, length, key)?;
            let end = padded.len() + length as usize;
            if i32::try_from(end).is_err() {
                return Err(Error::invalid(
                    "pad_samples: a batch would pass 2³¹ samples; lower datafusion.execution.batch_size",
                ));
            }
            padded.resize(padded.len() + left, 0.0);
            padded.extend_from_slice(samples);
            padded.resize(end, 0.0);
        }
        Ok(lists(Arc::new(Float32Array::from(padded)), &lengths))
    }))
}
