//! NeMo manifests, and other JSON lines with a field that names an audio file.

use crate::error::Result;
use crate::sources::layouts::claim::{Findings, Layout, Mode};
use crate::sources::layouts::manifest::{self, PATH_COLUMNS, json};
use crate::storage::Tree;

pub struct Nemo;

impl Layout for Nemo {
    fn name(&self) -> &'static str {
        "nemo"
    }

    fn detect(&self, tree: &Tree, mode: Mode) -> Result<Findings> {
        let mut found = json::candidates(tree, mode)?;
        found.retain(|(file, head)| match tree.is_named(file) {
            true => {
                mode == Mode::Forced
                    || PATH_COLUMNS.iter().any(|name| json::mentions(&head.to_lowercase(), name))
            }
            false => json::mentions(head, "audio_filepath"),
        });
        found
            .into_iter()
            .map(|(file, _)| manifest::claim(tree, file, None, json::parse_paths))
            .collect()
    }
}
