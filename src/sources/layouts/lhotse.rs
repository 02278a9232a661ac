//! Lhotse manifests: a row per cut; without cuts, per supervision; without those, per recording.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value as Json;

use super::json::{self, Object};
use super::manifest::{Parse, Rows, adopt, head};
use super::paths::command;
use super::samples::{TEXT, file_name, folder_of};
use super::{Choice, Entries, Layout, Shard};
use crate::error::{Error, Result};
use crate::sources::Resolver;
use crate::sources::pattern::Listing;
use crate::sources::record::{Entry, Value};
use crate::sources::reference::Stretch;
use crate::storage::{Depth, File, Location};

/// Best first. The kinds in one folder describe the same audio, so only the best is read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Cuts,
    Supervisions,
    Recordings,
}

impl Kind {
    fn of(head: &str) -> Option<Self> {
        let has = |names: &[&str]| names.iter().all(|name| json::mentions(head, name));
        if has(&["id", "supervisions", "duration"]) {
            Some(Self::Cuts)
        } else if has(&["id", "recording_id", "start", "duration"]) && !has(&["storage_type"]) {
            Some(Self::Supervisions)
        } else {
            has(&["id", "sources", "sampling_rate"]).then_some(Self::Recordings)
        }
    }
}

pub struct Lhotse;

impl Layout for Lhotse {
    fn name(&self) -> &'static str {
        "lhotse"
    }

    fn claim(
        &self,
        listing: &mut Listing,
        resolver: &Resolver,
        how: Choice,
    ) -> Result<Vec<Arc<dyn Shard>>> {
        let candidates = json::candidates(listing, resolver, how)?;
        let found = candidates
            .into_iter()
            .filter_map(|(file, head)| Some((Kind::of(&head)?, file)))
            .collect_vec();
        let best = found
            .iter()
            .map(|(kind, file)| (folder_of(&file.name), *kind))
            .into_grouping_map()
            .min();
        let parser = |kind| -> Parse {
            match kind {
                Kind::Cuts => Arc::new(|rows, _| each(rows, cut)),
                Kind::Supervisions => Arc::new(supervisions),
                Kind::Recordings => Arc::new(|rows, _| {
                    each(rows, |rows, recording| span(rows, recording, Some(recording)))
                }),
            }
        };
        let chosen = found.iter().filter(|(kind, file)| best[folder_of(&file.name)] == *kind);
        adopt(
            listing,
            chosen.map(|(kind, file)| (file.clone(), parser(*kind))).collect(),
            None,
            resolver,
        )
    }
}

fn each(
    mut rows: Rows,
    entry: impl Fn(&Rows, &Object) -> Option<Entry> + Send + 'static,
) -> Result<Entries> {
    Ok(Box::new(json::objects(rows.take_text(), &rows.manifest)?.map(move |(number, object)| {
        let found =
            object.and_then(|object| entry(&rows, &object).ok_or_else(|| "it has no id".into()));
        Ok(found.unwrap_or_else(|why| rows.bad_line(number, why)))
    })))
}

/// Fields that say where the audio is, which the reference now does.
const PLACING: [&str; 8] =
    ["id", "type", "recording", "sources", "features", "tracks", "channel", "channel_ids"];

fn cut(rows: &Rows, cut: &Object) -> Option<Entry> {
    let supervisions = list(cut.get("supervisions")).iter();
    let texts =
        supervisions.clone().filter_map(|supervision| supervision[TEXT].as_str()).collect_vec();
    let entry = span(rows, cut, cut.get("recording").and_then(Json::as_object))?;
    let entry = entry.with(TEXT, (!texts.is_empty()).then(|| Value::Text(texts.join(" "))));
    let shared = |name: &str| {
        supervisions
            .clone()
            .map(|supervision| &supervision[name])
            .all_equal_value()
            .ok()
            .and_then(json::value)
    };
    Some(
        ["speaker", "language", "gender"]
            .into_iter()
            .fold(entry, |entry, name| entry.with(name, shared(name))),
    )
}

fn supervisions(rows: Rows, resolver: &Resolver) -> Result<Entries> {
    let mut recordings: HashMap<String, Object> = HashMap::new();
    for manifest in recordings_beside(&rows.manifest, resolver)? {
        let objects = json::objects(resolver.read_whole_lines(&manifest)?.0, &manifest)?
            .filter_map(|(_, object)| object.ok());
        recordings.extend(
            objects.filter_map(|recording| {
                Some((recording.get("id")?.as_str()?.to_owned(), recording))
            }),
        );
    }
    each(rows, move |rows, supervision| {
        span(
            rows,
            supervision,
            supervision.get("recording_id").and_then(|id| recordings.get(id.as_str()?)),
        )
    })
}

/// The manifest whose name differs only in saying `recordings`, or else all of that kind in the folder.
fn recordings_beside(supervisions: &Location, resolver: &Resolver) -> Result<Vec<Location>> {
    let twin =
        supervisions.parent().join(&supervisions.name().replace("supervisions", "recordings"))?;
    if twin.name() != supervisions.name() && twin.stat()?.is_some() {
        return Ok(vec![twin]);
    }
    let mut found = Vec::new();
    for file in supervisions
        .parent()
        .list(Depth::Children)?
        .iter()
        .filter(|file: &&File| file_name(&file.name).contains(".json"))
    {
        found.extend(
            (Kind::of(&head(file, resolver)?) == Some(Kind::Recordings))
                .then(|| file.location.clone()),
        );
    }
    Ok(found)
}

/// The entry for `object`, which is all of `recording` or the part that its `start` and `channel` say.
fn span(rows: &Rows, object: &Object, recording: Option<&Object>) -> Option<Entry> {
    let key = json::value(object.get("id")?)?.to_text();
    let located = recording
        .ok_or_else(|| no_recording(object))
        .and_then(|recording| locate(object, recording));
    let entry = rows.entry(
        key,
        located.as_ref().map_or("", |(path, _)| path),
        located.clone().map(|(_, stretch)| stretch),
    );
    Some(json::with_fields(entry, object, &PLACING))
}

fn no_recording(object: &Object) -> Error {
    match (object.get("recording_id"), object.get("type").and_then(Json::as_str)) {
        (Some(id), _) => Error::data(format!("no recordings manifest beside it has {id}")),
        (_, kind) => Error::data(format!(
            "a {} without a recording of its own; save its audio with Lhotse first",
            kind.unwrap_or("cut")
        )),
    }
}

fn list(json: Option<&Json>) -> &[Json] {
    json.and_then(Json::as_array).map_or(&[], Vec::as_slice)
}

fn locate<'a>(object: &Object, recording: &'a Object) -> Result<(&'a str, Stretch)> {
    if let Some(transform) =
        list(recording.get("transforms")).iter().find(|transform| transform["name"] != "Resample")
    {
        return Err(Error::data(format!(
            "its recording has the transform {}; save its audio with Lhotse first",
            transform["name"]
        )));
    }
    let sources = list(recording.get("sources"));
    let wanted: Vec<&Json> = match object.get("channel") {
        Some(Json::Array(channels)) => channels.iter().collect(),
        Some(channel) => vec![channel],
        None => sources.iter().flat_map(|source| list(source.get("channels"))).collect(),
    };
    let holds_all = |source: &&Json| {
        wanted.iter().all(|channel| list(source.get("channels")).contains(channel))
    };
    let source = sources
        .iter()
        .find(holds_all)
        .ok_or_else(|| Error::data("no single file has its channels"))?;
    let path = match (source["type"].as_str(), source["source"].as_str()) {
        (Some("file" | "url"), Some(path)) => path,
        (Some("command"), Some(line)) => return Err(command(line)),
        _ => {
            return Err(Error::data(format!(
                "its source is of the type {}, not a file",
                source["type"]
            )));
        }
    };
    let channels = list(source.get("channels"));
    let channel = match wanted[..] {
        _ if wanted.len() == channels.len() => None,
        [one] => channels.iter().position(|channel| channel == one).map(|at| at as u32),
        _ => return Err(Error::data("it has some but not all of a file's channels")),
    };
    let whole = Stretch { channel, ..Stretch::default() };
    match json::seconds(object, "start")?.zip(json::seconds(object, "duration")?) {
        Some((start, seconds)) => Ok((path, whole.slice(start, start + seconds)?)),
        None => Ok((path, whole)),
    }
}
