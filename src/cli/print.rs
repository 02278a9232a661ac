//! Results on standard output. A closed pipe ends the printing quietly.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::json::writer::{EncoderOptions, LineDelimited, make_encoder};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use itertools::Itertools;

use super::flags::Format;
use crate::error::{About, Error, Result};
use crate::report::shorten;
use crate::secrets::redact;
use crate::sources::reference::AudioRef;

/// About the most memory that laying out one table takes. More rows than that go in further tables.
const TABLE_BYTES: usize = 16 << 20;
/// What a cell takes beside its text.
const CELL_BYTES: usize = 128;

pub fn to_stdout(text: &str) -> Result<()> {
    write(text.as_bytes()).map(drop)
}

/// Gives whether anyone is still reading.
fn write(bytes: &[u8]) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).about("standard output"),
    }
}

/// Names and texts come from corpora, and must not be able to steer the terminal.
pub fn harmless(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{FFFD}")
}

/// A table whose cells have at most `width` characters.
pub fn table(schema: &SchemaRef, batches: &[RecordBatch], width: usize) -> Result<String> {
    let no_rows = RecordBatch::new_empty(Arc::clone(schema));
    let shown: Vec<_> =
        batches.iter().chain([&no_rows]).map(|batch| cells(batch, width)).try_collect()?;
    lay_out(&shown)
}

fn cells(batch: &RecordBatch, width: usize) -> Result<RecordBatch> {
    as_text(batch, |column| {
        Ok(Some(
            readable(column)?
                .iter()
                .map(|text| Some(harmless(&shorten(&redact(text), width))))
                .collect(),
        ))
    })
}

fn lay_out(cells: &[RecordBatch]) -> Result<String> {
    Ok(harmless(&format!("{}\n", arrow::util::pretty::pretty_format_batches(cells)?)))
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
pub async fn print(mut batches: SendableRecordBatchStream, format: Format) -> Result<usize> {
    let no_rows = RecordBatch::new_empty(batches.schema());
    if format == Format::Table {
        return print_tables(batches).await;
    }
    let write = |bytes: &[u8]| match io::stdout().is_terminal() {
        true => write(harmless(&String::from_utf8_lossy(bytes)).as_bytes()),
        false => write(bytes),
    };

    let mut stream = arrow::ipc::writer::StreamWriter::try_new(Vec::new(), &batches.schema())?;
    let mut encode = |batch: &RecordBatch, is_first: bool| {
        let mut bytes = Vec::new();
        match format {
            Format::Csv => arrow::csv::WriterBuilder::new()
                .with_header(is_first)
                .build(&mut bytes)
                .write(&as_text(batch, json)?)?,
            Format::Jsonl => arrow::json::WriterBuilder::new()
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
        Format::Arrow => write(&stream.into_inner()?),
        _ => write(&encode(&no_rows, is_first)?),
    }
    .map(|_| count)
}

/// `batch`, with the columns for which `convert` gives text replaced by it.
fn as_text(
    batch: &RecordBatch,
    convert: impl Fn(&ArrayRef) -> Result<Option<StringArray>>,
) -> Result<RecordBatch> {
    let columns: Vec<ArrayRef> = batch
        .columns()
        .iter()
        .map(|column| {
            Ok::<_, Error>(
                convert(column)?.map_or_else(|| Arc::clone(column), |text| Arc::new(text)),
            )
        })
        .try_collect()?;
    let fields =
        batch.schema_ref().fields().iter().zip(&columns).map(|(field, column)| {
            Field::new(redact(field.name()), column.data_type().clone(), true)
        });
    let rows = arrow::array::RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        Arc::new(Schema::new(fields.collect_vec())),
        columns,
        &rows,
    )?)
}

/// Each cell as text. An audio reference is its file's name and its stretch.
fn readable(column: &ArrayRef) -> Result<Vec<String>> {
    if !AudioRef::is_type(column.data_type()) {
        let formatter = ArrayFormatter::try_new(column, &FormatOptions::default())?;
        return Ok((0..column.len()).map(|row| formatter.value(row).to_string()).collect());
    }
    let show = |AudioRef { source, stretch }: AudioRef| {
        let file = source.place.to_string();
        let folder_len =
            crate::storage::display_uri(&source.place.uri).rfind('/').map_or(0, |slash| slash + 1);
        let channel =
            stretch.channel.map(|channel| format!(" channel {channel}")).unwrap_or_default();
        let times = match (stretch.start, stretch.end) {
            (0.0, None) => String::new(),
            (start, end) => {
                format!(" [{start:.2}–{}]", end.map(|end| format!("{end:.2}")).unwrap_or_default())
            }
        };
        format!("{}{channel}{times}", &file[folder_len..])
    };
    let audios = AudioRef::from_array(column)?.into_iter();
    Ok(audios.map(|audio| audio.map(show).unwrap_or_default()).collect())
}

/// CSV has no lists or structs, so those are JSON.
fn json(column: &ArrayRef) -> Result<Option<StringArray>> {
    if !column.data_type().is_nested() {
        return Ok(None);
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
    Ok(Some((0..column.len()).map(cell).collect()))
}
