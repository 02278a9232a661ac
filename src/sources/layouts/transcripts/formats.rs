//! The formats of lists of transcripts, and telling them from their first lines.

use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use regex::Regex;
use serde_json::json;

use crate::error::{Error, Result};
use crate::sources::Resolver;
use crate::sources::layouts::manifest::{
    Header, Manifest, ManifestFile, PATH_COLUMNS, Search, bars, json, table,
};
use crate::sources::layouts::shard::Entries;
use crate::sources::record::{Part, STANDARD_FIELDS, TEXT, Value, best_name};
use crate::sources::reference::Stretch;
use crate::sources::text_file::{is_comment, lines};
use crate::storage::TreeFile;
use crate::storage::names::{file_name, has_suffix};

/// The pattern of a line that is an id, white space, and a transcript.
pub const ID_AND_TEXT: &str = r"(?<id>\S+)\s*(?<text>.*)";
/// What a table may call its audio, if it has no paths.
const ID_COLUMNS: [&str; 9] =
    ["id", "key", "utt_id", "utterance_id", "audio_id", "file_id", "clip_id", "sid", "name"];

/// How the rows of a list are written.
#[derive(Clone, Copy)]
pub enum Format {
    /// Lines that match a pattern. Its group `id` names the audio, and the others are fields. The function tidies the `text`.
    Lines(&'static str, fn(&str) -> String),
    /// A table with a header, whose audio is named by the first of these columns that it has.
    Table(&'static [&'static str]),
    Parser(fn(Manifest, String, &Resolver) -> Result<Entries>),
}

impl Format {
    /// The format of a list that is called `name` and starts with `head`, if it looks like one.
    pub fn guess(name: &str, head: &str) -> Option<Self> {
        static TELLING_NAME: LazyLock<Regex> =
            LazyLock::new(|| whole(".*(trans|text|prompt|script|sentence|line_index).*"));
        let has_text = |header: Header| {
            best_name(STANDARD_FIELDS[0].1, header.names.iter().map(String::as_str)).is_some()
        };
        if has_suffix(name, &[".ctm"]) {
            return Some(Self::Parser(parse_ctm));
        } else if json::is_json(head) {
            let has_paths =
                PATH_COLUMNS.iter().any(|name| json::mentions(&head.to_lowercase(), name));
            return has_paths.then_some(Self::Parser(json::parse_paths));
        } else if Header::find(head, &PATH_COLUMNS).is_some_and(|header| header.names.len() > 1) {
            return Some(Self::Table(&PATH_COLUMNS));
        } else if bars::is_bar_separated(head) {
            return Some(Self::Parser(bars::parse));
        } else if Header::find(head, &ID_COLUMNS).is_some_and(has_text) {
            return Some(Self::Table(&ID_COLUMNS));
        }
        // Lines of an id and something else are transcripts only if the name or the words say so.
        let patterns = [
            r"(?<id>[^\t]+)\t(?<text>[^\t]*)",
            r#"(?<id>[^\s,;:]+)\s*[,;:]\s*(?<text>"[^\t]*"|(?:[^\t,;]|[,;]\s)*)"#,
            r"(?<id>[^\s,;]+)[^\S\t]+(?<text>[^\t]*)",
        ];
        let sample = head
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !is_comment(line))
            .take(50)
            .collect_vec();
        let is_telling = TELLING_NAME.is_match(file_name(name));
        let is_text = |text: &str| {
            is_telling
                || text.split(' ').filter(|word| word.contains(char::is_alphabetic)).count() >= 3
        };
        let fits = |pattern: &&str| {
            let pattern = whole(pattern);
            let texts = sample
                .iter()
                .filter_map(|line| pattern.captures(line))
                .filter(|found| is_text(&found[TEXT]));
            2 * texts.count() > sample.len()
        };
        patterns.into_iter().find(fits).map(|pattern| Self::Lines(pattern, Self::unquoted))
    }

    /// A cell of a table, without the quotes around it.
    pub fn unquoted(cell: &str) -> String {
        let inner = cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"'));
        inner
            .filter(|inner| !inner.replace("\"\"", "").contains('"'))
            .map_or(cell.into(), |inner| inner.replace("\"\"", "\""))
    }

    /// A test of whether a file that starts with some text is in this format.
    pub fn test(self) -> Box<dyn Fn(&str) -> bool + Sync> {
        match self {
            Self::Lines(pattern, _) => {
                let pattern = whole(pattern);
                Box::new(move |head| {
                    head.lines().take(20).any(|line| pattern.is_match(line.trim()))
                })
            }
            Self::Table(columns) => Box::new(|head| Header::find(head, columns).is_some()),
            Self::Parser(_) => Box::new(|_| true),
        }
    }

    /// A function that makes manifests of files in this format.
    pub fn reader(self) -> impl Fn(&TreeFile) -> Result<Arc<ManifestFile>> {
        let pattern =
            Arc::new(whole(if let Self::Lines(pattern, _) = self { pattern } else { "" }));
        move |file| {
            let pattern = Arc::clone(&pattern);
            let parse = move |manifest, text, resolver: &Resolver| match self {
                Self::Lines(_, tidy) => Ok(parse_lines(manifest, text, Arc::clone(&pattern), tidy)),
                Self::Table(columns) => table::parse(manifest, text, columns, table::entry_of_path),
                Self::Parser(parse) => parse(manifest, text, resolver),
            };
            ManifestFile::new(file, Search::default(), parse).map(Arc::new)
        }
    }
}

/// A regex that matches all of a text, in upper or lower case.
fn whole(pattern: &str) -> Regex {
    Regex::new(&format!("(?i)^(?:{pattern})$")).expect("the pattern is valid")
}

fn parse_lines(
    manifest: Manifest,
    text: String,
    pattern: Arc<Regex>,
    tidy: fn(&str) -> String,
) -> Entries {
    Box::new(lines(text).filter(|(_, line)| !is_comment(line)).map(move |(number, line)| {
        let Some(found) = pattern.captures(&line) else {
            return Ok(manifest.bad_line(number, "it is not written as the other lines are"));
        };
        let entry = manifest.entry(String::new(), &Format::unquoted(&found["id"]), Ok(Part::WHOLE));
        let fields = pattern.capture_names().flatten().filter(|name| *name != "id");
        Ok(fields.fold(entry, |entry, name| {
            let text = found.name(name).map(|cell| {
                if name == TEXT { tidy(cell.as_str().trim()) } else { cell.as_str().into() }
            });
            entry.with(name, text.map(Value::Text))
        }))
    }))
}

/// Parses NIST's CTM, whose lines are `RECORDING CHANNEL START DURATION WORD [CONFIDENCE]`, into a row
/// for each channel of a recording, with its `text` and its `words`.
fn parse_ctm(manifest: Manifest, text: String, _: &Resolver) -> Result<Entries> {
    let (mut words, mut entries) = (Vec::new(), Vec::new());
    for (number, line) in (1..)
        .zip(text.lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !is_comment(line))
    {
        let seconds = |text: &str| text.parse::<f64>().ok().filter(|seconds| seconds.is_finite());
        let word = line.split_whitespace().next_tuple().and_then(
            |(recording, channel, start, length, word)| {
                Some((recording, channel, seconds(start)?, seconds(length)?, word))
            },
        );
        match word {
            Some(word) => words.push(word),
            None => entries
                .push(manifest.bad_line(number, "expected recording channel start duration word")),
        }
    }
    words.sort_by(|a, b| (a.0, a.1).cmp(&(b.0, b.1)).then(a.2.total_cmp(&b.2)));
    for of_recording in words.chunk_by(|a, b| a.0 == b.0) {
        for words in of_recording.chunk_by(|a, b| a.1 == b.1) {
            let (recording, channel, ..) = words[0];
            let channel =
                (words.len() < of_recording.len()).then(|| nist_channel(channel)).transpose();
            let part =
                channel.map(|channel| Part::Stretch(Stretch { channel, ..Stretch::default() }));
            let timed = words.iter().map(|&(.., start, length, word)| {
                json!({"tstart": start, "tend": ((start + length) * 1e6).round() / 1e6, "word": word})
            });
            let entry = manifest.entry(recording.into(), recording, part);
            let entry = entry.with(TEXT, Value::Text(words.iter().map(|word| word.4).join(" ")));
            entries.push(
                entry.with("words", Value::Text(serde_json::Value::from_iter(timed).to_string())),
            );
        }
    }
    Ok(Box::new(entries.into_iter().map(Ok)))
}

/// The number from 0 of the channel that NIST's formats call `A`, `B`, … or `1`, `2`, ….
pub fn nist_channel(name: &str) -> Result<u32> {
    match name.to_ascii_uppercase().as_bytes() {
        [letter @ b'A'..=b'Z'] => Some(u32::from(letter - b'A')),
        _ => name.parse::<u32>().ok().and_then(|number| number.checked_sub(1)),
    }
    .ok_or_else(|| Error::data(format!("its channel is '{name}', not A, B, … or 1, 2, …")))
}
