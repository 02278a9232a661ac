use std::sync::Arc;

use arrow::array::{AsArray, Float32Array};
use arrow::datatypes::{DataType, Float32Type};

use super::values::lists;
use crate::audio::standardize;
use crate::error::Result;
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::udf::{Argument, Body, Function, Kernel};

pub const STANDARDIZE: Function = Function {
    name: "standardize",
    syntax: "standardize(samples [, options])",
    description: "The samples less their mean, over the root of their population variance plus \
        `epsilon`.",
    example: "SELECT standardize(samples(audio, 16000), {epsilon: 1e-7}) FROM read_audio('corpus')",
    arguments: &[Argument::List],
    constants: &[],
    options: &[("epsilon", "1e-5", "Keeps silence from being divided by zero")],
    returns: || DataType::new_list(DataType::Float32, true),
    body: Body::Pure(bind),
};

fn bind(options: &Options, _: &Arc<Engine>) -> Result<Kernel> {
    let epsilon = options.number("epsilon", f64::MIN_POSITIVE.., "over 0")?.unwrap_or(1e-5);
    Ok(Box::new(move |columns| {
        let clips =
            arrow::compute::cast(&columns[0], &DataType::new_list(DataType::Float32, true))?;
        let (mut all, mut lengths) = (Vec::new(), Vec::new());
        for clip in clips.as_list::<i32>().iter() {
            lengths.push(clip.as_ref().map(|clip| clip.len()));
            let start = all.len();
            all.extend(clip.iter().flat_map(|clip| clip.as_primitive::<Float32Type>().values()));
            standardize(&mut all[start..], epsilon);
        }
        Ok(lists(Arc::new(Float32Array::from(all)), &lengths))
    }))
}
