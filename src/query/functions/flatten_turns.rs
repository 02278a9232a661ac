use arrow::array::{ArrayRef, AsArray};
use itertools::Itertools;

use super::turns::{Turns, items};
use super::values::{lengths, lists};
use crate::error::{Error, Result};
use crate::query::udf::{Argument, Body, Function};
use crate::segments::Segment;
use crate::speakers::flatten;

pub const FLATTEN_TURNS: Function = Function {
    name: "flatten_turns",
    syntax: "flatten_turns(turns)",
    description: "A list of `{tstart, tend, speaker}` as one in which nothing overlaps. Where several people talk, `speaker` is NULL.",
    example: "SELECT flatten_turns([{tstart: 0, tend: 4, speaker: 'a'}, {tstart: 3, tend: 6, speaker: 'b'}])",
    arguments: &[Argument::List],
    constants: &[],
    options: &[],
    returns: || column(&[]).data_type().clone(),
    body: Body::Pure(|_, _| Ok(Box::new(kernel))),
};

type Stretches = Vec<(Segment, Option<String>)>;

fn kernel(columns: &[ArrayRef]) -> Result<ArrayRef> {
    let row = |list: ArrayRef| {
        let turns = Turns::of(FLATTEN_TURNS.name, &list)?;
        Ok::<_, Error>(
            flatten(&turns.turns)
                .into_iter()
                .map(|(span, alone)| (span, turns.name(alone)))
                .collect(),
        )
    };
    let rows: Vec<_> =
        columns[0].as_list::<i32>().iter().map(|list| list.map(row).transpose()).try_collect()?;
    Ok(column(&rows))
}

fn column(rows: &[Option<Stretches>]) -> ArrayRef {
    lists(items(rows.iter().flatten().flatten()), &lengths(rows))
}
