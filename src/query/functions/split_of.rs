use std::sync::Arc;

use arrow::array::StringArray;
use arrow::datatypes::DataType;

use super::values::keys;
use crate::error::Result;
use crate::query::engine::Engine;
use crate::query::manual::SEED;
use crate::query::options::Options;
use crate::query::udf::{Argument, Body, Function, Kernel};
use crate::segments::Draws;

pub const SPLIT_OF: Function = Function {
    name: "split_of",
    syntax: "split_of(value, weights [, options])",
    description: "The name of one of the weights. The XXH3-64 of the value as text, with the seed, \
        divided by 2⁶⁴, falls into the weights in the order in which they are given. So a value \
        keeps its split when rows are added, and in every release.",
    example: "SELECT split_of(src_key, {train: 0.98, validation: 0.01, test: 0.01}) FROM read_dataset('out')",
    arguments: &[Argument::Any],
    constants: &["weights"],
    options: &[SEED],
    returns: || DataType::Utf8,
    body: Body::Pure(bind),
};

fn bind(options: &Options, _: &Arc<Engine>) -> Result<Kernel> {
    let ((names, weights), seed) = (options.weights("weights")?, options.seed()?);
    Ok(Box::new(move |columns| {
        let split = |value: &str| &names[Draws::new(seed, value.as_bytes()).choose(&weights)];
        Ok(Arc::new(
            keys(&columns[0])?.iter().map(|value| value.map(split)).collect::<StringArray>(),
        ))
    }))
}
