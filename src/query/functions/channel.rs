use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;

use super::values::narrow;
use crate::error::{Error, Result};
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::udf::{Argument, Body, Function, Kernel};
use crate::sources::reference::{AudioRef, Stretch};

pub const CHANNEL: Function = Function {
    name: "channel",
    syntax: "channel(audio, n)",
    description: "A reference to one channel, counted from 0. Otherwise channels are averaged.",
    example: "SELECT duration(channel(audio('call.wav'), 1))",
    arguments: &[Argument::Audio, Argument::Integer],
    constants: &[],
    options: &[],
    returns: AudioRef::data_type,
    body: Body::Pure(bind),
};

fn bind(_: &Options, engine: &Arc<Engine>) -> Result<Kernel> {
    let resolver = Arc::clone(&engine.resolver);
    Ok(Box::new(move |columns| {
        narrow(&columns[0], columns[1].as_primitive::<Int64Type>().iter(), &resolver, choose)
    }))
}

fn choose(stretch: Stretch, n: i64) -> Result<Stretch> {
    match (stretch.channel, u16::try_from(n)) {
        (None, Ok(n)) => Ok(Stretch { channel: Some(n.into()), ..stretch }),
        // Audio of which a channel is chosen has only that one.
        (Some(_), Ok(0)) => Ok(stretch),
        _ => Err(Error::data(format!("there is no channel {n}"))),
    }
}
