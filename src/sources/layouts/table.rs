//! Tables with a header and a column of paths: Hugging Face's `metadata.csv`, and Common Voice.

use std::sync::Arc;

use itertools::Itertools;

use super::delimited::{Header, reader_of};
use super::manifest::{Parse, Rows, adopt, head};
use super::samples::{TEXT, file_name, folder_of, has_suffix};
use super::{Choice, Entries, Layout, Shard};
use crate::error::{Error, Result};
use crate::sources::Resolver;
use crate::sources::pattern::Listing;
use crate::sources::record::Value;
use crate::sources::reference::Stretch;
use crate::storage::File;

/// What the column of paths may be called, the most telling first.
pub const PATH_COLUMNS: [&str; 10] = [
    "file_name",
    "audio_filepath",
    "audio_file_name",
    "audio_path",
    "wav_filename",
    "wav",
    "audio",
    "path",
    "file",
    "filename",
];

const SENTENCE: &str = "sentence";

/// A folder with a `metadata.csv`, or any table of paths that is named. `metadata.jsonl` is read as NeMo's is.
pub struct AudioFolder;

impl Layout for AudioFolder {
    fn name(&self) -> &'static str {
        "audiofolder"
    }

    fn claim(
        &self,
        listing: &mut Listing,
        resolver: &Resolver,
        how: Choice,
    ) -> Result<Vec<Arc<dyn Shard>>> {
        let mut found: Vec<(File, Parse)> = Vec::new();
        for file in &listing.files {
            let (name, is_named) =
                (file_name(&file.name).to_lowercase(), listing.named.contains(&file.name));
            let is_table = has_suffix(&name, &[".csv", ".tsv"]);
            if name == "metadata.jsonl" {
                found.push((file.clone(), Arc::new(super::nemo::parse)));
            } else if (is_table && (is_named || name.starts_with("metadata.")))
                || (is_named && how == Choice::Forced)
            {
                let is_all_there_is = how == Choice::Forced || listing.files.len() == 1;
                if is_all_there_is || Header::find(&head(file, resolver)?, &PATH_COLUMNS).is_some()
                {
                    found.push((file.clone(), Arc::new(|rows, _| parse(rows, false))));
                } else {
                    tracing::warn!("{}", no_header(&file.location));
                }
            }
        }
        adopt(listing, found, None, resolver)
    }
}

/// A folder with `clips/` and tables of them.
pub struct CommonVoice;

impl Layout for CommonVoice {
    fn name(&self) -> &'static str {
        "commonvoice"
    }

    fn claim(
        &self,
        listing: &mut Listing,
        resolver: &Resolver,
        how: Choice,
    ) -> Result<Vec<Arc<dyn Shard>>> {
        // The three splits are drawn from `validated.tsv`, so they are only read where that is missing.
        let has_validated =
            |file: &File| listing.has(&format!("{}validated.tsv", folder_of(&file.name)));
        let is_chosen = |file: &&File| match file_name(&file.name) {
            name if listing.named.contains(&file.name) => {
                how == Choice::Forced || has_suffix(name, &[".tsv", ".csv"])
            }
            "validated.tsv" => true,
            "train.tsv" | "dev.tsv" | "test.tsv" => !listing.is_whole || !has_validated(file),
            name => !listing.is_whole && has_suffix(name, &[".tsv"]),
        };
        let mut found: Vec<(File, Parse)> = Vec::new();
        for file in listing.files.iter().filter(is_chosen) {
            let header = Header::find(&head(file, resolver)?, &["path"]);
            if header.is_some_and(|header| header.names.iter().any(|name| name == SENTENCE)) {
                found.push((file.clone(), Arc::new(|rows, _| parse(rows, true))));
            }
        }
        adopt(listing, found, Some("clips"), resolver)
    }
}

fn no_header(table: impl std::fmt::Display) -> Error {
    Error::data(format!(
        "{table}: no header with a column of audio paths ({})",
        PATH_COLUMNS.join(", ")
    ))
}

fn parse(mut rows: Rows, is_common_voice: bool) -> Result<Entries> {
    let text = rows.take_text();
    let header = Header::find(&text, &PATH_COLUMNS).ok_or_else(|| no_header(&rows.manifest))?;
    let position = |wanted: &&str| header.names.iter().position(|name| name == wanted);
    let path_at =
        PATH_COLUMNS.iter().find_map(position).ok_or_else(|| no_header(&rows.manifest))?;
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
                return Ok(
                    rows.bad_line(number, format_args!("its {} is empty", header.names[path_at]))
                );
            }
            Err(why) => return Ok(rows.bad_line(number, why)),
        };
        let mut entry =
            rows.entry(rows.paths.key(&cells[path_at]), &cells[path_at], Ok(Stretch::default()));
        for ((name, read), cell) in
            header.names.iter().zip(&readers).zip(cells).filter(|((name, _), _)| !name.is_empty())
        {
            if is_common_voice && name == SENTENCE {
                entry = entry.with(TEXT, Value::Text(cell.clone()));
            }
            entry = entry.with_column(name, read(cell));
        }
        Ok(entry)
    })))
}
