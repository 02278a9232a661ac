use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Float64Type;

use super::values::narrow;
use crate::error::Result;
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::udf::{Argument, Body, Function, Kernel};
use crate::sources::reference::AudioRef;

pub const SLICE: Function = Function {
    name: "slice",
    syntax: "slice(audio, tstart, tend)",
    description: "A narrower reference. Times count from the start of `audio`, and stop at its end.",
    example: "SELECT slice(audio, 1, 2.5) FROM read_audio('corpus')",
    arguments: &[Argument::Audio, Argument::Float, Argument::Float],
    constants: &[],
    options: &[],
    returns: AudioRef::data_type,
    body: Body::Pure(bind),
};

fn bind(_: &Options, engine: &Arc<Engine>) -> Result<Kernel> {
    let resolver = Arc::clone(&engine.resolver);
    Ok(Box::new(move |columns| {
        let [starts, ends] =
            [&columns[1], &columns[2]].map(|times| times.as_primitive::<Float64Type>());
        let times = starts.iter().zip(ends).map(|(start, end)| start.zip(end));
        narrow(&columns[0], times, &resolver, |stretch, (start, end)| stretch.slice(start, end))
    }))
}
