//! Manifests that are a CSV or TSV table, with a header and a column that names the audio.

use super::delimited::Header;
use super::file::Manifest;
use super::numbers::{ColumnType, column_types};
use super::paths::PATH_COLUMNS;
use super::times::TimeColumns;
use crate::error::{Error, Result};
use crate::sources::Resolver;
use crate::sources::layouts::shard::Entries;
use crate::sources::record::{Entry, Part};
use crate::storage::TreePath;

/// The error for a `table` in which no line names a column of paths.
pub fn no_header(table: &TreePath) -> Error {
    Error::data(format!(
        "{table}: no header with a column of audio paths ({})",
        PATH_COLUMNS.join(", ")
    ))
}

/// One row of a table, as it was typed.
pub struct Row<'a> {
    names: &'a [String],
    cells: &'a [String],
}

impl Row<'_> {
    pub fn get(&self, column: &str) -> Option<&str> {
        self.cells.get(self.names.iter().position(|name| name == column)?).map(String::as_str)
    }
}

/// An entry for each row in the `text` of `manifest`, which has a column of paths.
pub fn parse_paths(manifest: Manifest, text: String, _: &Resolver) -> Result<Entries> {
    parse(manifest, text, &PATH_COLUMNS, entry_of_path)
}

/// The entry for a row that names a `part` of the file at `path`.
pub fn entry_of_path(manifest: &Manifest, path: &str, part: Result<Part>, _: &Row<'_>) -> Entry {
    manifest.entry(manifest.audio_paths.key(path), path, part)
}

/// An entry for each row in the `text` of `manifest`, whose audio is named by the first of `audio_columns` that it has.
///
/// `entry` makes it of that cell, the part of the audio that is meant, and the row. The row's cells are then added.
pub fn parse(
    manifest: Manifest,
    text: String,
    audio_columns: &[&str],
    entry: impl Fn(&Manifest, &str, Result<Part>, &Row<'_>) -> Entry + Send + 'static,
) -> Result<Entries> {
    let header = Header::find(&text, audio_columns).ok_or_else(|| no_header(&manifest.path))?;
    let position = |wanted: &&str| header.names.iter().position(|name| name == wanted);
    let audio_at =
        audio_columns.iter().find_map(position).ok_or_else(|| no_header(&manifest.path))?;
    let table = header.rows(&text);
    let sound_rows = || table.iter().filter_map(|(_, cells)| cells.as_ref().ok());
    let cells_of = |at: usize| sound_rows().filter_map(move |cells| Some(cells.get(at)?.as_str()));
    let types = column_types(&header.names, header.delimiter, cells_of);
    for (name, _) in
        header.names.iter().zip(&types).filter(|(_, kind)| **kind == ColumnType::Ambiguous)
    {
        let path = &manifest.path;
        tracing::warn!(
            "{path}: the commas in {name} may group digits or be decimal, so it stays text; save it without grouping"
        );
    }
    let names_audio =
        |cells: &&Vec<String>| cells.get(audio_at).is_some_and(|path| !path.is_empty());
    let times = sound_rows().find(names_audio).and_then(|cells| {
        let first = Row { names: &header.names, cells };
        TimeColumns::find(
            |name| first.get(name).map(String::from),
            |start| {
                let of_row = |cells: &Vec<String>| {
                    let start = Row { names: &header.names, cells }.get(start).map(String::from);
                    Some((cells.get(audio_at)?.clone(), start))
                };
                sound_rows().filter_map(of_row).collect()
            },
        )
    });

    Ok(Box::new(table.into_iter().map(move |(number, cells)| {
        let cells = match cells {
            Ok(cells) if cells.get(audio_at).is_some_and(|path| !path.is_empty()) => cells,
            Ok(_) => {
                return Ok(manifest
                    .bad_line(number, format_args!("its {} is empty", header.names[audio_at])));
            }
            Err(why) => return Ok(manifest.bad_line(number, why)),
        };
        let row = Row { names: &header.names, cells: &cells };
        let part = times
            .map_or(Ok(Part::WHOLE), |times| times.part(|name| row.get(name).map(String::from)));
        let entry = entry(&manifest, &cells[audio_at], part, &row);
        let columns =
            header.names.iter().zip(&types).zip(cells).filter(|((name, _), _)| !name.is_empty());
        Ok(columns
            .fold(entry, |entry, ((name, kind), cell)| entry.with_column(name, kind.read(cell))))
    })))
}
