//! LJSpeech: `metadata.csv` has lines of `id|text|normalized text`, and the audio is `wavs/id.wav`.

use std::sync::Arc;

use super::delimited::{Header, unquote};
use super::manifest::{Parse, Rows, adopt, head, lines};
use super::samples::{TEXT, audio_rank, file_name, has_suffix};
use super::table::PATH_COLUMNS;
use super::{Choice, Entries, Layout, Shard};
use crate::error::Result;
use crate::sources::Resolver;
use crate::sources::pattern::Listing;
use crate::sources::record::Value;
use crate::sources::reference::Stretch;
use crate::storage::File;

pub struct LjSpeech;

impl Layout for LjSpeech {
    fn name(&self) -> &'static str {
        "ljspeech"
    }

    fn claim(
        &self,
        listing: &mut Listing,
        resolver: &Resolver,
        how: Choice,
    ) -> Result<Vec<Arc<dyn Shard>>> {
        let mut found: Vec<(File, Parse)> = Vec::new();
        for file in &listing.files {
            let is_named = listing.named.contains(&file.name);
            let is_usual = file_name(&file.name).eq_ignore_ascii_case("metadata.csv");
            if is_usual
                || (is_named && (how == Choice::Forced || has_suffix(&file.name, &[".csv"])))
            {
                let head = head(file, resolver)?;
                let (with_bars, without): (Vec<_>, Vec<_>) = head
                    .lines()
                    .filter(|line| !line.trim().is_empty())
                    .partition(|line| line.contains('|'));
                let looks_right = !with_bars.is_empty()
                    && with_bars.len() >= without.len()
                    && Header::find(&head, &PATH_COLUMNS).is_none();
                if looks_right || how == Choice::Forced {
                    found.push((file.clone(), Arc::new(parse)));
                }
            }
        }
        adopt(listing, found, Some("wavs"), resolver)
    }
}

fn parse(mut rows: Rows, _: &Resolver) -> Result<Entries> {
    // The file has no header, but people add one, or a title.
    let is_heading = |line: &str| {
        let (first, rest) = line.split_once('|').unwrap_or((line, ""));
        rest.trim_matches('|').is_empty() && first.contains(' ')
            || rest.is_empty()
            || ["id", "name", "sep="].contains(&&*first.trim().to_lowercase())
    };
    let lines = lines(rows.take_text()).skip_while(move |(_, line)| is_heading(line));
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
                return Ok(rows.bad_line(number, "expected id|text"));
            };
            if normalized.len() > 1 {
                return Ok(rows.bad_line(number, "more cells than id|text|normalized text"));
            }
            let id = unquote(id);
            let path = if audio_rank(&id).is_some() { id } else { format!("{id}.wav") };
            let entry = rows
                .entry(rows.paths.key(&path), &path, Ok(Stretch::default()))
                .with(TEXT, Value::Text(unquote(text)));
            Ok(entry
                .with("normalized_text", normalized.first().map(|text| Value::Text(unquote(text)))))
        },
    )))
}
