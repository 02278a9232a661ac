//! Results on standard output. A closed pipe ends the printing quietly.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::Field;
use arrow::json::writer::{EncoderOptions, LineDelimited, make_encoder};
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;

use super::flags::OutputFormat;
use crate::error::{About, Error, Result};
use crate::report::text::{cells, lay_out, map_columns, without_controls};
use crate::secrets::redact;

/// About the most memory that laying out one table takes. More rows than that go in further tables.
const TABLE_BYTES: usize = 16 << 20;
/// What a cell takes beside its text.
const CELL_BYTES: usize = 128;

pub fn to_stdout(text: &str) -> Result<()> {
    write(text.as_bytes()).map(drop)
}

/// Writes to standard output, and gives whether anyone is still reading.
fn write(bytes: &[u8]) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).about("standard output"),
    }
}

async fn print_tables(mut batches: SendableRecordBatchStream) -> Result<usize> {
    let no_rows = cells(&RecordBatch::new_empty(batches.schema()), 0)?;
    let (mut page, mut widths, mut held, mut count) =
        (vec![no_rows.clone()], vec![0; no_rows.num_columns()], 0, 0);
    while let Some(batch) = batches.try_next().await? {
        let (batch, mut first) = (cells(&batch, usize::MAX)?, 0);
        for row in 0..batch.num_rows() {
            // Every line is as wide as the widest cell of each column.
            for (width, column) in widths.iter_mut().zip(batch.columns()) {
                *width = column.as_string::<i32>().value(row).len().max(*width);
            }
            held += 1;
            if held * widths.iter().map(|width| width + CELL_BYTES).sum::<usize>() > TABLE_BYTES {
                page.push(batch.slice(first, row + 1 - first));
                if !write(lay_out(&std::mem::take(&mut page))?.as_bytes())? {
                    return Ok(count);
                }
                (first, held, widths) = (row + 1, 0, vec![0; widths.len()]);
            }
        }
        page.extend(
            Some(batch.slice(first, batch.num_rows() - first)).filter(|rest| rest.num_rows() > 0),
        );
        count += batch.num_rows();
    }
    if !page.is_empty() {
        to_stdout(&lay_out(&page)?)?;
    }
    Ok(count)
}

/// Writes the rows as they come, and gives their number.
pub async fn print(mut batches: SendableRecordBatchStream, format: OutputFormat) -> Result<usize> {
    let no_rows = RecordBatch::new_empty(batches.schema());
    if format == OutputFormat::Table {
        return print_tables(batches).await;
    }
    let write = |bytes: &[u8]| match io::stdout().is_terminal() {
        true => write(without_controls(&String::from_utf8_lossy(bytes)).as_bytes()),
        false => write(bytes),
    };

    let mut stream = arrow::ipc::writer::StreamWriter::try_new(Vec::new(), &batches.schema())?;
    let mut encode = |batch: &RecordBatch, is_first: bool| {
        let mut bytes = Vec::new();
        match format {
            OutputFormat::Csv => arrow::csv::WriterBuilder::new()
                .with_header(is_first)
                .build(&mut bytes)
                .write(&map_columns(batch, |name, column| {
                    Ok((redact(name).into(), csv_column(column)?))
                })?)?,
            OutputFormat::Jsonl => arrow::json::WriterBuilder::new()
                .with_explicit_nulls(true)
                .build::<_, LineDelimited>(&mut bytes)
                .write(batch)?,
            _ => bytes = stream.write(batch).map(|()| std::mem::take(stream.get_mut()))?,
        }
        Ok::<_, Error>(bytes)
    };
    let (mut is_first, mut count) = (true, 0);
    while let Some(batch) = batches.try_next().await? {
        count += batch.num_rows();
        if !write(&encode(&batch, std::mem::take(&mut is_first))?)? {
            return Ok(count);
        }
    }
    match format {
        OutputFormat::Arrow => write(&stream.into_inner()?),
        _ => write(&encode(&no_rows, is_first)?),
    }
    .map(|_| count)
}

/// `column` as CSV can hold it: lists and structs become JSON.
fn csv_column(column: &ArrayRef) -> Result<ArrayRef> {
    if !column.data_type().is_nested() {
        return Ok(Arc::clone(column));
    }
    let (field, options) = (
        Arc::new(Field::new("", column.data_type().clone(), true)),
        EncoderOptions::default().with_explicit_nulls(true),
    );
    let mut encoder = make_encoder(&field, column, &options)?;
    let cell = |row| {
        let mut bytes = Vec::new();
        column.is_valid(row).then(|| encoder.encode(row, &mut bytes))?;
        String::from_utf8(bytes).ok()
    };
    Ok(Arc::new((0..column.len()).map(cell).collect::<StringArray>()))
}
