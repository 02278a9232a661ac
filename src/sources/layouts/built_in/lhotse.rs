//! Lhotse manifests: a row per cut; without cuts, per supervision; without those, per recording.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::Value as Json;

use crate::error::{Error, Result};
use crate::sources::Resolver;
use crate::sources::layouts::claim::{Findings, Layout, Mode};
use crate::sources::layouts::manifest::json::{self, Object};
use crate::sources::layouts::manifest::{self, Manifest, refuse_command};
use crate::sources::layouts::samples::TEXT;
use crate::sources::layouts::shard::Entries;
use crate::sources::record::{Entry, Value};
use crate::sources::reference::Stretch;
use crate::sources::text_file::{head, read_whole_lines};
use crate::storage::names::folder_of;
use crate::storage::{Depth, Tree, TreePath};

/// What a manifest lists, the most detailed first. The manifests in one folder describe the same
/// audio, so only those of the first kind there are read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ManifestKind {
    Cuts,
    Supervisions,
    Recordings,
}

impl ManifestKind {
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

    fn detect(&self, tree: &Tree, mode: Mode) -> Result<Findings> {
        let candidates = json::candidates(tree, mode)?.into_iter();
        let found = candidates
            .filter_map(|(file, head)| Some((ManifestKind::of(&head)?, file)))
            .collect_vec();
        let best = found
            .iter()
            .map(|(kind, file)| (folder_of(&file.name), *kind))
            .into_grouping_map()
            .min();
        let (chosen, others): (Vec<_>, Vec<_>) =
            found.iter().partition(|(kind, file)| best[folder_of(&file.name)] == *kind);
        let parser = |kind| match kind {
            ManifestKind::Cuts => parse_cuts,
            ManifestKind::Supervisions => parse_supervisions,
            ManifestKind::Recordings => parse_recordings,
        };
        let claims =
            chosen.into_iter().map(|&(kind, file)| manifest::claim(tree, file, None, parser(kind)));
        let companions = others.into_iter().map(|(_, file)| tree.id(file)).collect();
        Ok(Findings { claims: claims.try_collect()?, companions, warnings: Vec::new() })
    }
}

/// The fields that say where the audio is. They give no columns, since the reference says it.
const LOCATING_FIELDS: [&str; 8] =
    ["id", "type", "recording", "sources", "features", "tracks", "channel", "channel_ids"];

fn parse_cuts(manifest: Manifest, text: String, _: &Resolver) -> Result<Entries> {
    json::parse(manifest, text, cut)
}

fn parse_recordings(manifest: Manifest, text: String, _: &Resolver) -> Result<Entries> {
    json::parse(manifest, text, |manifest, recording| span(manifest, recording, Some(recording)))
}

fn cut(manifest: &Manifest, cut: &Object) -> Result<Entry, &'static str> {
    let supervisions = list(cut.get("supervisions")).iter();
    let texts =
        supervisions.clone().filter_map(|supervision| supervision[TEXT].as_str()).collect_vec();
    let entry = span(manifest, cut, cut.get("recording").and_then(Json::as_object))?;
    let entry = entry.with(TEXT, (!texts.is_empty()).then(|| Value::Text(texts.join(" "))));
    let shared = |name: &str| {
        supervisions
            .clone()
            .map(|supervision| &supervision[name])
            .all_equal_value()
            .ok()
            .and_then(json::value)
    };
    Ok(["speaker", "language", "gender"]
        .into_iter()
        .fold(entry, |entry, name| entry.with(name, shared(name))))
}

fn parse_supervisions(manifest: Manifest, text: String, resolver: &Resolver) -> Result<Entries> {
    let mut recordings: HashMap<String, Object> = HashMap::new();
    for path in recordings_beside(&manifest.path, resolver)? {
        let objects = json::objects(read_whole_lines(&path, resolver)?.0, &path)?;
        let with_id =
            |recording: Object| Some((recording.get("id")?.as_str()?.to_owned(), recording));
        recordings.extend(objects.filter_map(|(_, object)| with_id(object.ok()?)));
    }
    json::parse(manifest, text, move |manifest, supervision| {
        let recording = supervision.get("recording_id").and_then(|id| recordings.get(id.as_str()?));
        span(manifest, supervision, recording)
    })
}

/// The manifest whose name differs only in saying `recordings`, or else all of that kind in the folder.
fn recordings_beside(supervisions: &TreePath, resolver: &Resolver) -> Result<Vec<TreePath>> {
    let (folder, name) = (supervisions.parent(), supervisions.name());
    let twin = folder.join(&name.replace("supervisions", "recordings"))?;
    if twin.name() != name && twin.stat()?.is_some() {
        return Ok(vec![twin]);
    }
    let mut found = Vec::new();
    for file in folder.list(Depth::Children)? {
        if file.name.contains(".json")
            && ManifestKind::of(&head(&file, &resolver.files)?) == Some(ManifestKind::Recordings)
        {
            found.push(file.path);
        }
    }
    Ok(found)
}

/// The entry for `object`, which is all of `recording` or the part that its `start` and `channel` say.
fn span(
    manifest: &Manifest,
    object: &Object,
    recording: Option<&Object>,
) -> Result<Entry, &'static str> {
    let key = object.get("id").and_then(json::value).ok_or("it has no id")?.to_text();
    let located = recording
        .ok_or_else(|| no_recording(object))
        .and_then(|recording| locate(object, recording));
    let entry = manifest.entry(
        key,
        located.as_ref().map_or("", |(path, _)| path),
        located.clone().map(|(_, stretch)| stretch),
    );
    Ok(json::with_fields(entry, object, &LOCATING_FIELDS))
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
        (Some("command"), Some(line)) => return Err(refuse_command(line)),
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
