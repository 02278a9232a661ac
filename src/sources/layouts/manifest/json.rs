//! Manifests of JSON objects, one to a line or all in one array.

use std::collections::HashSet;

use itertools::Itertools;
use serde_json::Value as Json;

use super::paths::PATH_COLUMNS;
use super::reader::Manifest;
use crate::error::{Error, Result};
use crate::sources::Resolver;
use crate::sources::layouts::claim::Mode;
use crate::sources::layouts::samples::is_audio;
use crate::sources::layouts::shard::Entries;
use crate::sources::record::{Entry, Value};
use crate::sources::reference::Stretch;
use crate::sources::text_file::{head, lines};
use crate::storage::names::{has_suffix, has_tar_suffix, split_suffix};
use crate::storage::{Tree, TreeFile, TreePath};

pub type Object = serde_json::Map<String, Json>;

type Objects = Box<dyn Iterator<Item = (usize, Result<Object, String>)> + Send>;

/// The files in `tree` that may be JSON manifests, each with the start of its text.
pub fn candidates(tree: &Tree, mode: Mode) -> Result<Vec<(&TreeFile, String)>> {
    // `x.json` and `x.info.json` beside `x.wav` are side fields, and there can be very many.
    let audio = tree.files().filter(|file| is_audio(&file.name));
    let stems: HashSet<&str> = audio.map(|file| split_suffix(&file.name).0).collect();
    let is_side_field =
        |name: &str| name.match_indices('.').any(|(dot, _)| stems.contains(&name[..dot]));
    let is_candidate = |file: &&TreeFile| match tree.is_named(file) {
        true => {
            mode == Mode::Forced
                || (!is_audio(&file.name)
                    && !is_side_field(&file.name)
                    && !has_tar_suffix(&file.name))
        }
        false => {
            has_suffix(&file.name, &[".json", ".jsonl", ".json.gz", ".jsonl.gz"])
                && !is_side_field(&file.name)
        }
    };
    let heads = tree.files().filter(is_candidate).map(|file| Ok((file, head(file, &tree.reader)?)));
    // A title or a comment above the objects is then reported as a bad line.
    let is_json = |head: &str| {
        head.trim_start().starts_with('[')
            || head.trim_start().lines().take(3).any(|line| line.starts_with('{'))
    };
    heads.filter_ok(|(_, head)| is_json(head)).collect()
}

/// Whether the JSON in `head` has a field called `name`.
pub fn mentions(head: &str, name: &str) -> bool {
    let quoted = format!("\"{name}\"");
    head.match_indices(&quoted)
        .any(|(at, _)| head[at + quoted.len()..].trim_start().starts_with(':'))
}

/// The objects in the `text` of `manifest`, each with its line or position, or why a line is not one.
pub fn objects(text: String, manifest: &TreePath) -> Result<Objects> {
    let object = |json| match json {
        Json::Object(object) => Ok(object),
        _ => Err("not a JSON object".to_owned()),
    };
    let first_line = text.trim_start().lines().next().unwrap_or_default().trim_end();
    if !first_line.starts_with('[') && first_line != "{" {
        let parse = move |line: &str| {
            serde_json::from_str(line.trim_start_matches('\u{FEFF}'))
                .map_err(complaint)
                .and_then(object)
        };
        return Ok(Box::new(lines(text).map(move |(number, line)| (number, parse(&line)))));
    }
    // An array, or objects that are spread over several lines.
    let values: Result<Vec<Json>, _> =
        serde_json::Deserializer::from_str(&text).into_iter().collect();
    let values =
        values.map_err(|error| Error::data(format!("{manifest}: {}", complaint(error))))?;
    let items = values
        .into_iter()
        .flat_map(|value| if let Json::Array(items) = value { items } else { vec![value] });
    Ok(Box::new((1..).zip(items.map(object))))
}

/// Words a syntax error for a user. `serde_json` keeps its error codes private, so only the text tells
/// that its limit was reached. Either way the line is bad.
fn complaint(error: serde_json::Error) -> String {
    match error.to_string() {
        why if why.starts_with("recursion limit") => {
            "JSON nested deeper than the limit of 127".into()
        }
        why => format!("not JSON ({why})"),
    }
}

/// The value of a JSON field. Lists and objects stay JSON text, for the `json_…` functions.
pub fn value(json: &Json) -> Option<Value> {
    match json {
        Json::Null => None,
        Json::Bool(flag) => Some(Value::Bool(*flag)),
        Json::Number(number) if number.is_f64() => number.as_f64().map(Value::Float),
        Json::String(text) => Some(Value::Text(text.clone())),
        other => Some(other.as_i64().map_or_else(|| Value::Text(other.to_string()), Value::Int)),
    }
}

/// The number of seconds in the field `name`, which some writers quote.
pub fn seconds(object: &Object, name: &str) -> Result<Option<f64>> {
    let number = |json: &Json| json.as_f64().or_else(|| json.as_str()?.trim().parse().ok());
    let given = object.get(name).filter(|json| !json.is_null());
    given
        .map(|json| {
            number(json).ok_or_else(|| Error::data(format!("its {name} is {json}, not seconds")))
        })
        .transpose()
}

/// `entry` with the fields of `object`, but for those in `except`.
pub fn with_fields(entry: Entry, object: &Object, except: &[&str]) -> Entry {
    let fields = object.iter().filter(|(name, _)| !except.contains(&name.as_str()));
    fields.fold(entry, |entry, (name, json)| {
        // Times are Float64 even where the first ones happen to be whole, and a transcript is text.
        match (name.as_str(), seconds(object, name), value(json)) {
            ("duration" | "offset" | "start", Ok(Some(seconds)), _) => {
                entry.with(name, Value::Float(seconds))
            }
            ("text", _, Some(value)) => entry.with(name, Value::Text(value.to_text())),
            (.., value) => entry.with_column(name, value),
        }
    })
}

/// The entries that `entry` makes of the objects in the `text` of `manifest`. Where it gives a reason
/// instead, the line is reported as bad.
pub fn parse(
    manifest: Manifest,
    text: String,
    entry: impl Fn(&Manifest, &Object) -> Result<Entry, &'static str> + Send + 'static,
) -> Result<Entries> {
    Ok(Box::new(objects(text, &manifest.path)?.map(move |(number, object)| {
        let found = object.and_then(|object| Ok(entry(&manifest, &object)?));
        Ok(found.unwrap_or_else(|why| manifest.bad_line(number, why)))
    })))
}

/// Parses objects that each name an audio file and, as NeMo's do, may have an `offset` into it.
pub fn parse_paths(manifest: Manifest, text: String, _: &Resolver) -> Result<Entries> {
    parse(manifest, text, entry_of_path)
}

fn entry_of_path(manifest: &Manifest, object: &Object) -> Result<Entry, &'static str> {
    let text = |wanted: &str| {
        object.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted))?.1.as_str()
    };
    let path =
        PATH_COLUMNS.into_iter().find_map(text).ok_or("it has no audio_filepath or file_name")?;
    // Without an offset, `duration` is only the file's length, rounded.
    let stretch = seconds(object, "offset").and_then(|offset| {
        let Some(start) = offset else { return Ok(Stretch::default()) };
        Stretch::default().slice(
            start,
            seconds(object, "duration")?.map_or(f64::INFINITY, |seconds| start + seconds),
        )
    });
    let key = match (text("key"), &stretch) {
        (Some(key), _) => key.to_owned(),
        (None, Ok(stretch)) if stretch.start > 0.0 => {
            format!("{}-{:08}", manifest.audio_paths.key(path), (stretch.start * 1000.0).round())
        }
        (None, _) => manifest.audio_paths.key(path),
    };
    let used: &[&str] = if text("key").is_some() { &["key"] } else { &[] };
    Ok(with_fields(manifest.entry(key, path, stretch), object, used))
}
