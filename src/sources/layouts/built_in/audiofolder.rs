//! Hugging Face's AudioFolder, with a `metadata.csv` or `metadata.jsonl`; or any table of paths
//! that is named.

use crate::error::Result;
use crate::sources::layouts::claim::{Findings, Layout, Mode};
use crate::sources::layouts::manifest::{self, Header, PATH_COLUMNS, json, table};
use crate::sources::text_file::head;
use crate::storage::Tree;
use crate::storage::names::{file_name, has_suffix};

pub struct AudioFolder;

impl Layout for AudioFolder {
    fn name(&self) -> &'static str {
        "audiofolder"
    }

    fn detect(&self, tree: &Tree, mode: Mode) -> Result<Findings> {
        // A table that is all there is must be the manifest, so a missing header is then an error.
        let is_certain = mode == Mode::Forced || tree.files().count() == 1;
        let mut found = Findings::default();
        for file in tree.files() {
            let (name, is_named) = (file_name(&file.name).to_lowercase(), tree.is_named(file));
            let is_table =
                has_suffix(&name, &[".csv", ".tsv"]) && (is_named || name.starts_with("metadata."));
            if name == "metadata.jsonl" {
                found.claims.push(manifest::claim(tree, file, None, json::parse_paths)?);
            } else if is_table || (is_named && mode == Mode::Forced) {
                if is_certain || Header::find(&head(file, &tree.reader)?, &PATH_COLUMNS).is_some() {
                    let parse = |manifest, text, _: &_| table::parse(manifest, text, None);
                    found.claims.push(manifest::claim(tree, file, None, parse)?);
                } else {
                    found.warnings.push(table::no_header(&file.path).to_string());
                }
            }
        }
        Ok(found)
    }
}
