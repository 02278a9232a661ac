//! Manifests of JSON objects, one to a line or all in one array.

use std::collections::HashSet;

use itertools::Itertools;
use serde_json::Value as Json;

use super::Choice;
use super::manifest::{head, lines};
use super::samples::{audio_rank, has_suffix, split_suffix};
use crate::error::{Error, Result};
use crate::sources::Resolver;
use crate::sources::pattern::Listing;
use crate::sources::record::{Entry, Value};
use crate::storage::{File, Location};

pub type Object = serde_json::Map<String, Json>;

type Objects = Box<dyn Iterator<Item = (usize, Result<Object, String>)> + Send>;

/// The files in `listing` that may be JSON manifests, each with how it starts.
pub fn candidates(
    listing: &Listing,
    resolver: &Resolver,
    how: Choice,
) -> Result<Vec<(File, String)>> {
    // `x.json` and `x.info.json` beside `x.wav` are side fields, and there can be very many.
    let audio = listing.files.iter().filter(|file| audio_rank(&file.name).is_some());
    let stems: HashSet<&str> = audio.map(|file| split_suffix(&file.name).0).collect();
    let is_side_field =
        |name: &str| name.match_indices('.').any(|(dot, _)| stems.contains(&name[..dot]));
    let is_candidate = |file: &&File| match listing.named.contains(&file.name) {
        true => {
            how == Choice::Forced
                || (audio_rank(&file.name).is_none()
                    && !is_side_field(&file.name)
                    && !super::has_tar_suffix(&file.name))
        }
        false => {
            has_suffix(&file.name, &[".json", ".jsonl", ".json.gz", ".jsonl.gz"])
                && !is_side_field(&file.name)
        }
    };
    let heads = listing
        .files
        .iter()
        .filter(is_candidate)
        .map(|file| Ok((file.clone(), head(file, resolver)?)));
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
pub fn objects(text: String, manifest: &Location) -> Result<Objects> {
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

fn complaint(error: serde_json::Error) -> String {
    match error.to_string() {
        why if why.starts_with("recursion limit") => {
            "JSON nested deeper than the limit of 127".into()
        }
        why => format!("not JSON ({why})"),
    }
}

/// Lists and objects stay JSON text, for the `json_…` functions.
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
