//! Any CSV or TSV file as a table, read as manifests are.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use itertools::Itertools;

use super::layouts::{ColumnType, Header, Layouts, column_types};
use super::lists::files_of;
use super::resolve::Resolver;
use crate::error::{About, Error, Result};
use crate::storage::display_uri;

/// The rows of the files in `inputs`, which must have the same columns. Without a `header`, those are numbered.
pub fn read_csv(
    inputs: &[String],
    has_header: bool,
    layouts: &Layouts,
    resolver: &Resolver,
) -> Result<RecordBatch> {
    let (mut first, mut rows) = (None::<Header>, Vec::new());
    for file in files_of(inputs, &[".csv", ".tsv"], layouts, resolver)? {
        let name = display_uri(&file.uri);
        let header = Header::first(&file.text, has_header)
            .ok_or_else(|| Error::data("it is empty"))
            .about(&name)?;
        rows.extend(
            header.sound_rows(&file.text).about(&name)?.into_iter().map(|(_, cells)| cells),
        );
        match &first {
            Some(first) if first.names != header.names => {
                return Err(Error::invalid(format!(
                    "{name}: its columns are not {}, as in the first file",
                    first.names.join(", ")
                )));
            }
            _ => _ = first.get_or_insert(header),
        }
    }
    let header = first.ok_or_else(|| Error::internal("there is no file"))?;
    let cells = |at: usize| rows.iter().map(move |cells| cells.get(at).map_or("", String::as_str));
    let types = column_types(&header.names, header.delimiter, cells);

    let column = |(at, (name, kind)): (usize, (&String, ColumnType))| {
        let filled = || cells(at).filter(|cell| !cell.is_empty());
        let is_flag =
            |cell: &str| ["true", "false"].iter().any(|flag| flag.eq_ignore_ascii_case(cell));
        let data_type = match kind {
            _ if name.is_empty() && filled().next().is_none() => return None,
            ColumnType::Integer(_) => DataType::Int64,
            ColumnType::Float(_) => DataType::Float64,
            ColumnType::Label if filled().all(is_flag) => DataType::Boolean,
            ColumnType::Ambiguous => {
                tracing::warn!(
                    "the commas in {name} may group digits or be decimal, so it stays text; save it without grouping"
                );
                DataType::Utf8
            }
            ColumnType::Label | ColumnType::Text => DataType::Utf8,
        };
        let values = cells(at).map(|cell| kind.read(cell.into()).map(|value| value.to_text()));
        let values: ArrayRef = Arc::new(values.collect::<StringArray>());
        let name = if name.is_empty() { format!("column{at}") } else { name.clone() };
        Some(cast(&values, &data_type).map(|values| (name, values, true)))
    };
    let columns: Vec<_> =
        header.names.iter().zip(types).enumerate().filter_map(column).try_collect()?;
    if let Some(name) = columns.iter().map(|(name, ..)| name).duplicates().next() {
        return Err(Error::invalid(format!(
            "{}: two columns are called {name}",
            inputs.join(", ")
        )));
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}
