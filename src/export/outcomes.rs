//! What a job kept and what it lost to each reason, for the card of its export.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::functions_aggregate::expr_fn::{count, sum};
use datafusion::logical_expr::{cast, col, lit, when};
use datafusion::prelude::DataFrame;
use itertools::{Itertools, izip};

use super::private::clean;
use crate::error::Result;

const LISTED: usize = 20;

/// A Markdown table of the clips and hours of `rows` by their outcome, if they have `keep`, `reason` and times.
pub async fn table(rows: DataFrame) -> Result<Option<String>> {
    let has = |name, fits: fn(&DataType) -> bool| {
        rows.schema().fields().find(name).is_some_and(|(_, field)| fits(field.data_type()))
    };
    if !(has("keep", |kind| *kind == DataType::Boolean)
        && has("reason", DataType::is_string)
        && ["tstart", "tend"].into_iter().all(|time| has(time, DataType::is_numeric)))
    {
        return Ok(None);
    }
    let outcome = when(col("keep").is_false(), col("reason")).otherwise(lit("kept"))?;
    let seconds = sum(cast(col("tend") - col("tstart"), DataType::Float64)).alias("seconds");
    let groups = rows
        .aggregate(
            vec![cast(outcome, DataType::Utf8).alias("outcome")],
            vec![count(lit(1)), seconds],
        )?
        .sort(vec![col("seconds").sort(false, false), col("outcome").sort(true, false)])?
        .limit(0, Some(LISTED))?;
    let mut lines = vec!["| Outcome | Clips | Hours |\n|---|---|---|".to_owned()];
    for batch in groups.collect().await? {
        let (names, clips) =
            (batch.column(0).as_string::<i32>(), batch.column(1).as_primitive::<Int64Type>());
        for (name, clips, seconds) in
            izip!(names, clips.values(), batch.column(2).as_primitive::<Float64Type>())
        {
            // A reason is the recipe's own text, and must not be read as Markdown.
            let name = clean("", name.unwrap_or("no reason given"));
            let name = name.split(|letter: char| !letter.is_alphanumeric()).take(12).join(" ");
            lines.push(format!("| {name} | {clips} | {:.3} |", seconds.unwrap_or(0.0) / 3600.0));
        }
    }
    Ok(Some(lines.join("\n")))
}
