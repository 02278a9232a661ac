//! LJSpeech: `metadata.csv` has lines of `id|text|normalized text`, and the audio is `wavs/id.wav`.

use crate::error::Result;
use crate::sources::Resolver;
use crate::sources::layouts::claim::{Findings, Layout, Mode};
use crate::sources::layouts::manifest::{self, Header, Manifest, PATH_COLUMNS, unquote};
use crate::sources::layouts::samples::{TEXT, is_audio};
use crate::sources::layouts::shard::Entries;
use crate::sources::record::Value;
use crate::sources::reference::Stretch;
use crate::sources::text_file::{head, lines};
use crate::storage::Tree;
use crate::storage::names::{file_name, has_suffix};

pub struct LjSpeech;

impl Layout for LjSpeech {
    fn name(&self) -> &'static str {
        "ljspeech"
    }

    fn detect(&self, tree: &Tree, mode: Mode) -> Result<Findings> {
        let (mut found, is_forced) = (Findings::default(), mode == Mode::Forced);
        for file in tree.files() {
            let is_candidate = file_name(&file.name).eq_ignore_ascii_case("metadata.csv")
                || (tree.is_named(file) && (is_forced || has_suffix(&file.name, &[".csv"])));
            if is_candidate && (is_forced || is_bar_separated(&head(file, &tree.reader)?)) {
                found.claims.push(manifest::claim(tree, file, Some("wavs"), parse)?);
            }
        }
        Ok(found)
    }
}

/// Whether at least half the lines of `head` have a bar, and none is a header with a column of paths.
fn is_bar_separated(head: &str) -> bool {
    let (with_bars, without): (Vec<_>, Vec<_>) =
        head.lines().filter(|line| !line.trim().is_empty()).partition(|line| line.contains('|'));
    !with_bars.is_empty()
        && with_bars.len() >= without.len()
        && Header::find(head, &PATH_COLUMNS).is_none()
}

fn parse(manifest: Manifest, text: String, _: &Resolver) -> Result<Entries> {
    // The file has no header, but people add one, or a title.
    let is_heading = |line: &str| {
        let (first, rest) = line.split_once('|').unwrap_or((line, ""));
        rest.trim_matches('|').is_empty() && first.contains(' ')
            || rest.is_empty()
            || ["id", "name", "sep="].contains(&&*first.trim().to_lowercase())
    };
    let lines = lines(text).skip_while(move |(_, line)| is_heading(line));
    Ok(Box::new(lines.filter(|(_, line)| !line.trim_matches('|').is_empty()).map(
        move |(number, line)| {
            // Quotes are part of the text, and are often unbalanced, unless even the id is quoted.
            let unquote =
                |cell: &str| match cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')) {
                    Some(inner) if line.starts_with('"') => inner.replace("\"\"", "\""),
                    _ => unquote(cell),
                };
            let mut cells: Vec<&str> = line.split('|').map(str::trim).collect();
            while cells.len() > 3 && cells.last() == Some(&"") {
                cells.pop();
            }
            let [id, text, ref normalized @ ..] = cells[..] else {
                return Ok(manifest.bad_line(number, "expected id|text"));
            };
            if normalized.len() > 1 {
                return Ok(manifest.bad_line(number, "more cells than id|text|normalized text"));
            }
            let id = unquote(id);
            let path = if is_audio(&id) { id } else { format!("{id}.wav") };
            let entry = manifest
                .entry(manifest.audio_paths.key(&path), &path, Ok(Stretch::default()))
                .with(TEXT, Value::Text(unquote(text)));
            Ok(entry
                .with("normalized_text", normalized.first().map(|text| Value::Text(unquote(text)))))
        },
    )))
}
