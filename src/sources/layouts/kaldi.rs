//! Kaldi data folders: `wav.scp`, and beside it `segments`, `text`, `utt2spk` and their like.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::manifest::{Parse, Rows, adopt, lines, split_word};
use super::samples::{TEXT, file_name};
use super::{Choice, Entries, Layout, Shard};
use crate::error::{Error, Result};
use crate::sources::Resolver;
use crate::sources::pattern::Listing;
use crate::sources::record::{Entry, Value};
use crate::sources::reference::Stretch;
use crate::storage::{File, Location, unless_missing};

pub struct Kaldi;

impl Layout for Kaldi {
    fn name(&self) -> &'static str {
        "kaldi"
    }

    fn claim(
        &self,
        listing: &mut Listing,
        resolver: &Resolver,
        how: Choice,
    ) -> Result<Vec<Arc<dyn Shard>>> {
        // `split8/` holds the same data again, divided for Kaldi's own jobs.
        let is_split = |part: &str| {
            part.strip_prefix("split")
                .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        };
        let is_list = |file: &&File| {
            (file_name(&file.name) == "wav.scp" && !file.name.split('/').any(is_split))
                || (how == Choice::Forced && listing.named.contains(&file.name))
        };
        let found = listing
            .files
            .iter()
            .filter(is_list)
            .map(|file| (file.clone(), Arc::new(parse) as Parse))
            .collect();
        adopt(listing, found, None, resolver)
    }
}

/// Lines of an id and its value.
struct Table {
    location: Location,
    /// An id that has several values has `None`.
    values: HashMap<String, Option<String>>,
}

impl Table {
    fn new(location: Location, text: String) -> Self {
        let mut values = HashMap::new();
        for (_, line) in lines(text) {
            let (id, value) = split_word(&line);
            let known: &mut Option<String> =
                values.entry(id.to_owned()).or_insert_with(|| Some(value.into()));
            known.take_if(|known| known != value);
        }
        Self { location, values }
    }

    fn get(&self, id: &str) -> Result<Option<&str>> {
        let ambiguous = || {
            Error::data(format!("{}: {id} is there twice, with different values", self.location))
        };
        self.values.get(id).map(|value| value.as_deref().ok_or_else(ambiguous)).transpose()
    }
}

fn parse(mut rows: Rows, resolver: &Resolver) -> Result<Entries> {
    let folder = rows.manifest.parent();
    let read = |name: &str| {
        let location = folder.join(name)?;
        Ok::<_, Error>(unless_missing(resolver.read_text(&location))?.map(|text| (location, text)))
    };
    let table =
        |name: &str| Ok::<_, Error>(read(name)?.map(|(location, text)| Table::new(location, text)));
    let list = rows.take_text();
    let files = Table::new(rows.manifest.clone(), list.clone());

    // Each is an utterance, its recording, and the rest of its line in `segments`.
    let words = |line: &str| {
        let (utterance, rest) = split_word(line);
        let (recording, times) = split_word(rest);
        (utterance.to_owned(), recording.to_owned(), Some(times.to_owned()))
    };
    let utterances = match read("segments")? {
        // A recording's segments are kept together, so that it is decoded once.
        Some((_, segments)) => lines(segments)
            .map(|(_, line)| words(&line))
            .sorted_by(|a, b| a.1.cmp(&b.1))
            .collect_vec(),
        None => lines(list)
            .map(|(_, line)| split_word(&line).0.to_owned())
            .unique()
            .map(|id| (id.clone(), id, None))
            .collect(),
    };
    let (texts, speakers, genders, languages) =
        (table("text")?, table("utt2spk")?, table("spk2gender")?, table("utt2lang")?);
    let has_segments = utterances.first().is_some_and(|(.., times)| times.is_some());

    Ok(Box::new(utterances.into_iter().map(move |(utterance, recording, times)| {
        let path = files.get(&recording).and_then(|path| {
            path.ok_or_else(|| Error::data(format!("its recording {recording} is not there")))
        });
        let stretch =
            path.clone().and_then(|_| times.as_deref().map_or(Ok(Stretch::default()), stretch));
        let entry = rows.entry(utterance.clone(), path.unwrap_or_default(), stretch);
        let look_up = |table: &Option<Table>, id: &str| {
            Ok::<_, Error>(
                table.as_ref().map(|table| table.get(id)).transpose()?.flatten().map(String::from),
            )
        };
        let described = || {
            let speaker = look_up(&speakers, &utterance)?;
            let fields = [
                (TEXT, look_up(&texts, &utterance)?),
                ("recording_id", has_segments.then(|| recording.clone())),
                ("speaker", speaker.clone()),
                ("gender", look_up(&genders, speaker.as_deref().unwrap_or_default())?),
                ("language", look_up(&languages, &utterance)?),
            ];
            Ok(fields
                .into_iter()
                .fold(entry.clone(), |entry, (name, text)| entry.with(name, text.map(Value::Text))))
        };
        Ok(described().unwrap_or_else(|error| Entry { error: Some(error), ..entry.clone() }))
    })))
}

/// From `START END [CHANNEL]`, where an end of -1 is the recording's.
fn stretch(times: &str) -> Result<Stretch> {
    let bad = || Error::data(format!("its segment `{times}` is not a start and an end in seconds"));
    let numbers: Vec<f64> =
        times.split_whitespace().map(str::parse).try_collect().map_err(|_| bad())?;
    let [start, end, ref channel @ ..] = numbers[..] else { return Err(bad()) };
    let whole =
        Stretch { channel: channel.first().map(|&channel| channel as u32), ..Stretch::default() };
    whole.slice(start, if end == -1.0 { f64::INFINITY } else { end })
}
