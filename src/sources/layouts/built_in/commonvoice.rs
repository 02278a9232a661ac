//! Common Voice: a folder with `clips/`, and tables of the clips with the columns `path` and `sentence`.

use crate::error::Result;
use crate::sources::layouts::claim::{Findings, Layout, Mode};
use crate::sources::layouts::manifest::{self, Header, table};
use crate::sources::text_file::head;
use crate::storage::names::{file_name, folder_of, has_suffix};
use crate::storage::{Tree, TreeFile};

const SENTENCE: &str = "sentence";

pub struct CommonVoice;

impl Layout for CommonVoice {
    fn name(&self) -> &'static str {
        "commonvoice"
    }

    fn detect(&self, tree: &Tree, mode: Mode) -> Result<Findings> {
        // The three splits are drawn from `validated.tsv`, so they are only read where that is missing.
        let has_validated = |file: &TreeFile| {
            tree.find(&format!("{}validated.tsv", folder_of(&file.name))).is_some()
        };
        let is_chosen = |file: &&TreeFile| match file_name(&file.name) {
            name if tree.is_named(file) => {
                mode == Mode::Forced || has_suffix(name, &[".tsv", ".csv"])
            }
            "validated.tsv" => true,
            "train.tsv" | "dev.tsv" | "test.tsv" => !tree.is_whole || !has_validated(file),
            name => !tree.is_whole && has_suffix(name, &[".tsv"]),
        };
        let mut found = Findings::default();
        for file in tree.files().filter(is_chosen) {
            let header = Header::find(&head(file, &tree.reader)?, &["path"]);
            if header.is_some_and(|header| header.names.iter().any(|name| name == SENTENCE)) {
                let parse = |manifest, text, _: &_| table::parse(manifest, text, Some(SENTENCE));
                found.claims.push(manifest::claim(tree, file, Some("clips"), parse)?);
            }
        }
        Ok(found)
    }
}
