//! `wer` and `cer`, and the aggregates that pool them over a corpus.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::datatypes::{DataType, UInt64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};

use crate::error::Result;
use crate::query::manual::Page;
use crate::query::udf::{Argument, Body, Function, Kernel};
use crate::text::{Errors, Unit};

pub const WER: Function = Function {
    name: "wer",
    syntax: "wer(reference, hypothesis)",
    description: "The words to change, add or drop, as a share of those in the reference; against an empty \
        reference, their number. Nothing is normalised.",
    example: "SELECT wer('the old road', 'the road')",
    arguments: &[Argument::Text, Argument::Text],
    constants: &[],
    options: &[],
    returns: || DataType::Float64,
    body: Body::Pure(|_, _| kernel(Unit::Word)),
};

pub const CER: Function = Function {
    name: "cer",
    syntax: "cer(reference, hypothesis)",
    description: "The characters to change, add or drop, as a share of those in the reference.",
    example: "SELECT cer('lighthouse', 'light house')",
    body: Body::Pure(|_, _| kernel(Unit::Character)),
    ..WER
};

fn kernel(unit: Unit) -> Result<Kernel> {
    Ok(Box::new(move |columns| {
        Ok(Arc::new(
            errors(unit, columns).map(|row| row.map(Errors::rate)).collect::<Float64Array>(),
        ))
    }))
}

fn errors(unit: Unit, columns: &[ArrayRef]) -> impl Iterator<Item = Option<Errors>> {
    let rows = columns[0].as_string::<i32>().iter().zip(columns[1].as_string::<i32>());
    rows.map(move |(reference, hypothesis)| Some(Errors::count(unit, reference?, hypothesis?)))
}

pub const CORPUS_WER: Page = Page {
    syntax: "corpus_wer(reference, hypothesis)",
    description: "An aggregate: all edits, as a share of all the references' words. A row with a NULL is left out.",
    options: &[],
    example: "SELECT corpus_wer(said, heard) FROM (VALUES ('the old road', 'the road'), ('yes', 'yes')) AS t(said, heard)",
};

pub const CORPUS_CER: Page = Page {
    syntax: "corpus_cer(reference, hypothesis)",
    description: "An aggregate: all edits, as a share of all the references' characters.",
    options: &[],
    example: "SELECT corpus_cer(said, heard) FROM (VALUES ('lighthouse', 'light house')) AS t(said, heard)",
};

pub fn aggregates() -> [AggregateUDF; 2] {
    [(CORPUS_WER, Unit::Word), (CORPUS_CER, Unit::Character)].map(|(page, unit)| {
        create_udaf(
            page.name(),
            vec![DataType::Utf8; 2],
            Arc::new(DataType::Float64),
            Volatility::Immutable,
            Arc::new(move |_| Ok(Box::new(Pooled { unit, sums: [0; 3] }))),
            Arc::new(vec![DataType::UInt64; 3]),
        )
    })
}

#[derive(Debug)]
struct Pooled {
    unit: Unit,
    /// The counts of rows, of edits and of reference units.
    sums: [u64; 3],
}

impl Accumulator for Pooled {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> DataFusionResult<()> {
        for Errors { edits, units } in errors(self.unit, columns).flatten() {
            self.sums.iter_mut().zip([1, edits, units]).for_each(|(sum, more)| *sum += more);
        }
        Ok(())
    }

    fn state(&mut self) -> DataFusionResult<Vec<ScalarValue>> {
        Ok(self.sums.map(ScalarValue::from).into())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> DataFusionResult<()> {
        for (sum, more) in self.sums.iter_mut().zip(states) {
            *sum += more.as_primitive::<UInt64Type>().iter().flatten().sum::<u64>();
        }
        Ok(())
    }

    fn evaluate(&mut self) -> DataFusionResult<ScalarValue> {
        let [rows, edits, units] = self.sums;
        Ok((rows > 0).then(|| Errors { edits, units }.rate()).into())
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }
}
