//! Manifests that are a CSV or TSV table, with a header and a column of paths.

use itertools::Itertools;

use super::delimited::{Header, reader_of};
use super::paths::PATH_COLUMNS;
use super::reader::Manifest;
use crate::error::{Error, Result};
use crate::sources::layouts::samples::TEXT;
use crate::sources::layouts::shard::Entries;
use crate::sources::record::Value;
use crate::sources::reference::Stretch;
use crate::storage::TreePath;

/// The error for a `table` in which no line names a column of paths.
pub fn no_header(table: &TreePath) -> Error {
    Error::data(format!(
        "{table}: no header with a column of audio paths ({})",
        PATH_COLUMNS.join(", ")
    ))
}

/// An entry for each row in the `text` of `manifest`. The column `transcript` is also given as `text`.
pub fn parse(
    manifest: Manifest,
    text: String,
    transcript: Option<&'static str>,
) -> Result<Entries> {
    let header = Header::find(&text, &PATH_COLUMNS).ok_or_else(|| no_header(&manifest.path))?;
    let position = |wanted: &&str| header.names.iter().position(|name| name == wanted);
    let path_at =
        PATH_COLUMNS.iter().find_map(position).ok_or_else(|| no_header(&manifest.path))?;
    let table = header.rows(&text);
    let cells_of = |at: usize| {
        table.iter().filter_map(move |(_, cells)| Some(cells.as_ref().ok()?.get(at)?.as_str()))
    };
    let readers = header
        .names
        .iter()
        .enumerate()
        .map(|(at, name)| reader_of(name, cells_of(at)))
        .collect_vec();

    Ok(Box::new(table.into_iter().map(move |(number, cells)| {
        let cells = match cells {
            Ok(cells) if cells.get(path_at).is_some_and(|path| !path.is_empty()) => cells,
            Ok(_) => {
                return Ok(manifest
                    .bad_line(number, format_args!("its {} is empty", header.names[path_at])));
            }
            Err(why) => return Ok(manifest.bad_line(number, why)),
        };
        let mut entry = manifest.entry(
            manifest.audio_paths.key(&cells[path_at]),
            &cells[path_at],
            Ok(Stretch::default()),
        );
        for ((name, read), cell) in
            header.names.iter().zip(&readers).zip(cells).filter(|((name, _), _)| !name.is_empty())
        {
            if transcript == Some(name) {
                entry = entry.with(TEXT, Value::Text(cell.clone()));
            }
            entry = entry.with_column(name, read(cell));
        }
        Ok(entry)
    })))
}
