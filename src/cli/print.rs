//! Results on standard output. A closed pipe ends the printing quietly.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::json::writer::{EncoderOptions, LineDelimited, make_encoder};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use itertools::Itertools;

use super::flags::Format;
use crate::error::{About, Error, Result};
use crate::report::shorten;
use crate::sources::reference::AudioRef;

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
    let readable = |column: &ArrayRef| {
        let texts = readable(column)?.into_iter();
        Ok(Some(texts.map(|text| Some(harmless(&shorten(&text, width)))).collect()))
    };
    let shown: Vec<RecordBatch> =
        batches.iter().chain([&no_rows]).map(|batch| as_text(batch, readable)).try_collect()?;
    Ok(format!("{}\n", arrow::util::pretty::pretty_format_batches(&shown)?))
}

/// Every format but the table is written as the rows come.
pub async fn print(mut batches: SendableRecordBatchStream, format: Format) -> Result<()> {
    let no_rows = RecordBatch::new_empty(batches.schema());
    if format == Format::Table {
        let batches: Vec<RecordBatch> = batches.try_collect().await?;
        return to_stdout(&table(no_rows.schema_ref(), &batches, usize::MAX)?);
    }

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
    let mut is_first = true;
    while let Some(batch) = batches.try_next().await? {
        if !write(&encode(&batch, std::mem::take(&mut is_first))?)? {
            return Ok(());
        }
    }
    match format {
        Format::Arrow => write(&stream.into_inner()?),
        _ => write(&encode(&no_rows, is_first)?),
    }
    .map(drop)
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
    let fields = batch
        .schema_ref()
        .fields()
        .iter()
        .zip(&columns)
        .map(|(field, column)| Field::new(field.name(), column.data_type().clone(), true));
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields.collect_vec())), columns)?)
}

/// Each cell as text. An audio reference is its file's name and its stretch.
fn readable(column: &ArrayRef) -> Result<Vec<String>> {
    if !AudioRef::is_type(column.data_type()) {
        let formatter = ArrayFormatter::try_new(column, &FormatOptions::default())?;
        return Ok((0..column.len()).map(|row| formatter.value(row).to_string()).collect());
    }
    let show = |AudioRef { source, stretch }: AudioRef| {
        let file = source.place.to_string();
        let folder_len = crate::sources::store::display_uri(&source.place.uri)
            .rfind('/')
            .map_or(0, |slash| slash + 1);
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
