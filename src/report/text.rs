//! Rows as a table of plain text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use itertools::Itertools;

use indicatif::HumanCount;

use crate::error::Result;
use crate::secrets::redact;
use crate::sources::reference::AudioRef;

/// A length of audio, in the unit that suits it.
pub fn hours(seconds: f64) -> String {
    match seconds / 3600.0 {
        hours if hours >= 100.0 => format!("{} h", HumanCount(hours.round() as u64)),
        hours if hours >= 0.1 => format!("{hours:.2} h"),
        _ if seconds == 0.0 => "0 h".into(),
        _ if seconds < 100.0 => format!("{seconds:.0} s"),
        _ => format!("{:.1} min", seconds / 60.0),
    }
}

/// `text`, cut to `most` characters.
pub fn shorten(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

/// `text` without credentials or control characters. It comes from corpora, and must not steer a terminal.
pub fn printable(text: &str) -> String {
    without_controls(&redact(text))
}

/// `text` with a replacement character for each control character but line breaks and tabs.
pub fn without_controls(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{FFFD}")
}

/// A table whose cells have at most `width` characters.
pub fn table(schema: &SchemaRef, batches: &[RecordBatch], width: usize) -> Result<String> {
    let no_rows = RecordBatch::new_empty(Arc::clone(schema));
    let shown: Vec<_> =
        batches.iter().chain([&no_rows]).map(|batch| cells(batch, width)).try_collect()?;
    lay_out(&shown)
}

/// `batch` with its names and values as [`printable`] text, each value of at most `width` characters.
pub fn cells(batch: &RecordBatch, width: usize) -> Result<RecordBatch> {
    map_columns(batch, |name, column| {
        let texts = readable(column)?.into_iter().map(|text| shorten(&printable(&text), width));
        Ok((printable(name), Arc::new(StringArray::from_iter_values(texts))))
    })
}

/// Draws a table of batches that [`cells`] gave.
pub fn lay_out(cells: &[RecordBatch]) -> Result<String> {
    Ok(format!("{}\n", arrow::util::pretty::pretty_format_batches(cells)?))
}

/// `batch`, with each column and its name replaced by what `convert` makes of them.
pub fn map_columns(
    batch: &RecordBatch,
    convert: impl Fn(&str, &ArrayRef) -> Result<(String, ArrayRef)>,
) -> Result<RecordBatch> {
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let (name, column) = convert(field.name(), column)?;
        fields.push(Field::new(name, column.data_type().clone(), true));
        columns.push(column);
    }
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &rows)?)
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
