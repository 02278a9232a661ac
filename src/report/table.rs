//! A few rows as a table for a notebook, with a player in each audio cell.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float64Type};
use arrow::util::display::array_value_to_string;
use futures::future::try_join_all;
use maud::{Markup, PreEscaped, html};

use super::player::{SECONDS, player};
use super::text::shorten;
use super::timeline::{timeline, turns_in};
use crate::error::Result;
use crate::query::{AudioArg, Engine};
use crate::sources::reference::AudioRef;

/// The seconds of audio that all players share, which keeps a table under 3 MB.
const TABLE_SECONDS: f64 = 300.0;
const MAX_ROWS: usize = 100;
const MAX_COLUMNS: usize = 40;
const MAX_CHARACTERS: usize = 500;
/// The most characters shown of a list, a struct or bytes.
const MAX_NESTED_CHARACTERS: usize = 120;

/// The first of `rows`, and below them `caption`.
pub async fn html_table(rows: &RecordBatch, caption: &str, engine: &Engine) -> Result<String> {
    let shown = rows.slice(0, rows.num_rows().min(MAX_ROWS));
    let columns = &shown.columns()[..shown.num_columns().min(MAX_COLUMNS)];
    let players = columns.iter().filter(|column| is_audio(column)).count() * shown.num_rows();
    let seconds = SECONDS.min(TABLE_SECONDS / players as f64);
    let cells =
        try_join_all(columns.iter().map(|column| cells(column, columns, seconds, engine))).await?;
    let markup = html! {
        // Without the last two classes, a notebook typesets whatever stands between dollar signs.
        div.earrow.tex2jax_ignore.mathjax_ignore {
            style { (PreEscaped(include_str!("table.css"))) }
            table {
                thead { tr {
                    @for (field, _) in shown.schema_ref().fields().iter().zip(columns) {
                        th.number[field.data_type().is_numeric()] { (shorten(field.name(), 60)) }
                    }
                } }
                tbody {
                    @for row in 0..shown.num_rows() {
                        tr { @for column in &cells { (column[row]) } }
                    }
                }
            }
            small {
                (caption)
                @if shown.num_rows() < rows.num_rows() { "; " (MAX_ROWS) " are shown" }
                @if columns.len() < rows.num_columns() {
                    "; " (MAX_COLUMNS) " of " (rows.num_columns()) " columns"
                }
            }
        }
    };
    Ok(markup.into_string())
}

/// Whether `column` holds audio: references, or files as `encode_audio` gives them.
fn is_audio(column: &ArrayRef) -> bool {
    AudioRef::is_type(column.data_type())
        || column.as_struct_opt().is_some_and(|file| file.column_names() == ["bytes", "path"])
}

/// The cells of `column`. If it is the only audio among `all` columns, its players show the turns that their rows have.
async fn cells(
    column: &ArrayRef,
    all: &[ArrayRef],
    seconds: f64,
    engine: &Engine,
) -> Result<Vec<Markup>> {
    if !is_audio(column) {
        return (0..column.len()).map(|row| cell(column, row)).collect();
    }
    let is_only = all.iter().filter(|column| is_audio(column)).count() == 1;
    let cell = |(row, audio): (usize, Option<AudioArg>)| async move {
        let turns = all.iter().find_map(|column| turns_in(column, row)).filter(|_| is_only);
        Ok(match audio.map(|audio| audio.resolve(&engine.resolver)).transpose() {
            Ok(audio) => html! { td { (player(audio, turns, seconds, engine).await?) } },
            Err(error) => html! { td.unplayable { (shorten(&error.to_string(), MAX_CHARACTERS)) } },
        })
    };
    try_join_all(AudioArg::from_array(column)?.into_iter().enumerate().map(cell)).await
}

fn cell(column: &ArrayRef, row: usize) -> Result<Markup> {
    let text = || array_value_to_string(column, row);
    Ok(match column.data_type() {
        _ if column.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) => {
            html! { td.null { "NULL" } }
        }
        DataType::Float32 | DataType::Float64 => {
            let value = arrow::compute::cast(&column.slice(row, 1), &DataType::Float64)?;
            let text = match value.as_primitive::<Float64Type>().value(0) {
                small if small != 0.0 && small.abs() < 0.001 => format!("{small:.2e}"),
                value => format!("{value:.3}"),
            };
            html! { td.number { (text) } }
        }
        other if other.is_numeric() => html! { td.number { (text()?) } },
        _ if let Some(found) = turns_in(column, row) => {
            let end = found.turns.iter().map(|turn| turn.span.end).fold(0.0, f64::max);
            html! { td { (timeline(&found, end)) small { (format!("0 to {end:.0} s")) } } }
        }
        other if other.is_nested() || other.is_binary() => {
            html! { td.nested { (shorten(&text()?, MAX_NESTED_CHARACTERS)) } }
        }
        _ => {
            let text = shorten(&text()?, MAX_CHARACTERS);
            let is_prose = text.len() > 30 && text.contains(' ') || text.len() > 120;
            html! { td.prose[is_prose] dir="auto" { (text) } }
        }
    })
}
