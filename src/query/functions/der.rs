//! `der`, and the seconds of error that it is made of.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array};
use arrow::datatypes::DataType;

use super::turns::Turns;
use super::values::{structure, zip_lists};
use crate::error::{Error, Result};
use crate::query::options::Options;
use crate::query::udf::{Argument, Body, Function, Kernel};
use crate::speakers::{DiarizationErrors, Scoring};

pub const DER: Function = Function {
    name: "der",
    syntax: "der(reference, hypothesis [, options])",
    description: "The diarization error rate between two lists of `{tstart, tend, speaker}`, as pyannote.metrics has it: \
        missed, false and confused speech as a share of the reference's. The two need not use the same names.",
    example: "SELECT der([{tstart: 0, tend: 4, speaker: 'a'}], [{tstart: 1, tend: 4, speaker: 'x'}])",
    arguments: &[Argument::List, Argument::List],
    constants: &[],
    options: &[
        (
            "collar",
            "0",
            "The seconds around each edge of a reference turn that are left out, half on either side. NIST's 0.25 is 0.5 here",
        ),
        ("skip_overlap", "false", "Leaves out where the reference has several speakers"),
    ],
    returns: || DataType::Float64,
    body: Body::Pure(|options, _| kernel(DER.name, options, rates)),
};

pub const DIARIZATION_ERRORS: Function = Function {
    name: "diarization_errors",
    syntax: "diarization_errors(reference, hypothesis [, options])",
    description: "What `der` is made of, in seconds: `{missed, false_alarm, confusion, speech}`. Sum them for the rate of a corpus.",
    example: "SELECT diarization_errors([{tstart: 0, tend: 4, speaker: 'a'}], [{tstart: 1, tend: 5, speaker: 'x'}])",
    returns: || seconds(&[]).data_type().clone(),
    body: Body::Pure(|options, _| kernel(DIARIZATION_ERRORS.name, options, seconds)),
    ..DER
};

/// Pairing the speakers takes the cube of their number in time.
const MAX_SPEAKERS: usize = 2000;

fn kernel(
    name: &'static str,
    options: &Options,
    column: fn(&[Option<DiarizationErrors>]) -> ArrayRef,
) -> Result<Kernel> {
    let scoring = Scoring {
        collar: options.seconds("collar")?.unwrap_or(0.0),
        skips_overlap: options.flag("skip_overlap")?.unwrap_or(false),
    };
    Ok(Box::new(move |columns| {
        Ok(column(&zip_lists(columns, |reference, hypothesis| {
            let (reference, hypothesis) =
                (Turns::of(name, reference)?, Turns::of(name, hypothesis)?);
            match reference.names.len().max(hypothesis.names.len()) {
                ..=MAX_SPEAKERS => {
                    Ok(DiarizationErrors::count(&reference.turns, &hypothesis.turns, scoring))
                }
                count => Err(Error::data(format!(
                    "{name}: a list has {count} speakers, over the limit of {MAX_SPEAKERS}"
                ))),
            }
        })?))
    }))
}

fn rates(rows: &[Option<DiarizationErrors>]) -> ArrayRef {
    Arc::new(rows.iter().map(|row| row.map(|errors| errors.rate())).collect::<Float64Array>())
}

/// The fields are NULL where a list was.
fn seconds(rows: &[Option<DiarizationErrors>]) -> ArrayRef {
    let field = |of: fn(DiarizationErrors) -> f64| -> ArrayRef {
        Arc::new(rows.iter().map(|row| row.map(of)).collect::<Float64Array>())
    };
    structure([
        ("missed", field(|errors| errors.missed)),
        ("false_alarm", field(|errors| errors.false_alarm)),
        ("confusion", field(|errors| errors.confusion)),
        ("speech", field(|errors| errors.speech)),
    ])
}
