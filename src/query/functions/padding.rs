use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, StructArray};
use arrow::datatypes::{DataType, Field, Fields, Int64Type};

use super::values::keys;
use crate::error::{Error, Result};
use crate::query::engine::Engine;
use crate::query::manual::{KEY, OptionDoc, SEED};
use crate::query::options::Options;
use crate::query::udf::{Argument, Body, Function, Kernel};
use crate::segments::Draws;

pub const PADDING: Function = Function {
    name: "padding",
    syntax: "padding(count, length [, options])",
    description: "`{lpad, rpad}`: the zeros that `pad_samples` puts around `count` samples, given \
        the same options.",
    example: "SELECT padding(16000, 480000, {random_shift: true, key: 'a'})['lpad']",
    arguments: &[Argument::Integer, Argument::Integer],
    constants: &[],
    options: Padder::OPTIONS,
    returns: || DataType::Struct(fields()),
    body: Body::Pure(bind),
};

/// The most samples that a clip is padded to: over an hour and a half at 48 kHz, and a gigabyte of samples.
const MAX_LENGTH: i64 = 1 << 28;

/// Decides how much padding goes on each side.
pub struct Padder {
    /// The seed of the random shift. `None` puts all padding on the right.
    seed: Option<u64>,
    truncate: bool,
}

impl Padder {
    pub const OPTIONS: &[OptionDoc] = &[
        ("random_shift", "false", "Puts a uniform share of the zeros before the samples"),
        SEED,
        KEY,
        ("truncate", "false", "Otherwise more samples than `length` are an error"),
    ];

    pub fn new(options: &Options) -> Result<Self> {
        let seed = options.flag("random_shift")?.unwrap_or(false).then_some(options.seed()?);
        Ok(Self { seed, truncate: options.flag("truncate")?.unwrap_or(false) })
    }

    /// The zeros before and after `count` samples. Without a `key`, the count stands in for one.
    pub fn sides(&self, count: i64, length: i64, key: Option<&str>) -> Result<(usize, usize)> {
        if !(0..=MAX_LENGTH).contains(&length) || count < 0 {
            return Err(Error::invalid(format!(
                "cannot pad {count} samples to {length}; the limit is {MAX_LENGTH}"
            )));
        }
        if count > length && !self.truncate {
            return Err(Error::data(format!(
                "{count} samples do not fit in {length}; pass {{truncate: true}} to cut them"
            )));
        }
        let spare = (length - count).max(0) as usize;
        let share = self
            .seed
            .map(|seed| Draws::new(seed, key.unwrap_or(&count.to_string()).as_bytes()).uniform());
        let left = (share.unwrap_or(0.0) * (spare + 1) as f64) as usize;
        Ok((left, spare - left))
    }
}

fn fields() -> Fields {
    ["lpad", "rpad"].map(|name| Field::new(name, DataType::Int64, true)).into_iter().collect()
}

fn bind(options: &Options, _: &Arc<Engine>) -> Result<Kernel> {
    let padder = Padder::new(options)?;
    Ok(Box::new(move |columns| {
        let ([counts, lengths], keys) = (
            [&columns[0], &columns[1]].map(|column| column.as_primitive::<Int64Type>()),
            keys(&columns[2])?,
        );
        let rows = counts.iter().zip(lengths).zip(&keys);
        let sides = rows.map(|((count, length), key)| {
            count.zip(length).map(|(count, length)| padder.sides(count, length, key)).transpose()
        });
        let sides = sides.collect::<Result<Vec<_>>>()?;
        let side = |pick: fn((usize, usize)) -> usize| {
            Arc::new(
                sides
                    .iter()
                    .map(|sides| sides.map(|sides| pick(sides) as i64))
                    .collect::<Int64Array>(),
            ) as ArrayRef
        };
        let columns = vec![side(|(left, _)| left), side(|(_, right)| right)];
        Ok(Arc::new(StructArray::new(
            fields(),
            columns,
            Some(sides.iter().map(Option::is_some).collect()),
        )))
    }))
}
