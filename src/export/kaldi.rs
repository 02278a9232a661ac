//! Kaldi's data folders, one for each split: `wav.scp`, `text`, `utt2spk` and `spk2utt`.
//!
//! Kaldi wants each file sorted by its first word, and the utterances then in the order of their speakers too:
//! <https://kaldi-asr.org/doc/data_prep.html>. So an utterance's id starts with its speaker's and a hyphen.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::rc::Rc;

use itertools::Itertools;

use super::format::{FileFormat, Split, SplitWriter};
use super::lines::words;
use super::names::UniqueNames;
use super::rows::{ExportRow, SpilledRows};
use super::sample::{Sample, cell, transcript};
use crate::error::Result;
use crate::sources::record::{LANGUAGE, SPEAKER};

struct Utterance {
    speaker: String,
    text: Option<String>,
    language: Option<String>,
}

pub struct Kaldi {
    /// The id of each sample's utterance, by the sample's name.
    ids: Rc<HashMap<String, String>>,
    /// Each split's utterances, by their ids.
    splits: BTreeMap<String, BTreeMap<String, Utterance>>,
}

impl Kaldi {
    pub fn new(rows: &SpilledRows) -> Result<Self> {
        let read = |row| {
            let ExportRow { name, fields, .. } = rows.get(row)?;
            let speaker = cell(&fields, SPEAKER)?.filter(|speaker| !speaker.trim().is_empty());
            Ok((name, speaker, transcript(&fields)?, cell(&fields, LANGUAGE)?))
        };
        let all = (0..rows.len()).map(read).collect::<Result<Vec<_>>>()?;
        let has_speakers = all.iter().any(|(_, speaker, ..)| speaker.is_some());
        let (mut speakers, mut unique) = (SpeakerIds::default(), UniqueNames::minding_case());
        let (mut ids, mut splits) = (HashMap::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
        for (row, (name, speaker, text, language)) in all.into_iter().enumerate() {
            // An utterance of an unknown speaker is a speaker of its own.
            let speaker = match speaker {
                Some(speaker) => speakers.of(speaker),
                None if has_speakers => speakers.fresh(&name),
                None => name.clone(),
            };
            let id =
                unique.unique(match !has_speakers || name.starts_with(&format!("{speaker}-")) {
                    true => name.clone(),
                    false => format!("{speaker}-{name}"),
                });
            let split = splits.entry(rows.splits[rows.split(row)].clone()).or_default();
            split.insert(id.clone(), Utterance { speaker, text, language });
            ids.insert(name, id);
        }
        Ok(Self { ids: Rc::new(ids), splits })
    }
}

/// Speakers' ids. They have no character that sorts at or before the hyphen, so `a-…` comes before `ab-…` as `a` does before `ab`.
#[derive(Default)]
struct SpeakerIds {
    by_name: HashMap<String, String>,
    given: HashSet<String>,
}

impl SpeakerIds {
    fn of(&mut self, name: String) -> String {
        if !self.by_name.contains_key(&name) {
            let id = self.fresh(&name);
            self.by_name.insert(name.clone(), id);
        }
        self.by_name[&name].clone()
    }

    fn fresh(&mut self, name: &str) -> String {
        // ESPnet names files after utterances, so there is no slash either.
        let is_unfit =
            |c: char| c <= '-' || "/\\".contains(c) || c.is_whitespace() || c.is_control();
        let mut id = name.replace(is_unfit, "_");
        while !self.given.insert(id.clone()) {
            id.push('_');
        }
        id
    }
}

impl FileFormat for Kaldi {
    fn path(&self, split: &str, _: usize, _: usize) -> String {
        format!("{split}/wav.scp")
    }

    fn begin(&self, file: File) -> Result<Box<dyn SplitWriter>> {
        Ok(Box::new(WavScp { file, ids: Rc::clone(&self.ids), paths: BTreeMap::new() }))
    }

    fn descriptions(&self, _: &[Split]) -> Vec<(String, String)> {
        let mut files = Vec::new();
        for (split, utterances) in &self.splits {
            let table = |value: fn(&Utterance) -> Option<&String>| {
                let line = |(id, utterance): (&String, _)| {
                    let own = value(utterance).into_iter().flat_map(|text| words(text));
                    [id.as_str()].into_iter().chain(own).join(" ") + "\n"
                };
                utterances.iter().map(line).collect::<String>()
            };
            let by_speaker = utterances.iter().chunk_by(|(_, utterance)| &utterance.speaker);
            let lines = by_speaker
                .into_iter()
                .map(|(speaker, own)| format!("{speaker} {}\n", own.map(|(id, _)| id).join(" ")));
            files.push((format!("{split}/spk2utt"), lines.collect()));
            files.push((format!("{split}/utt2spk"), table(|utterance| Some(&utterance.speaker))));
            if utterances.values().any(|utterance| utterance.text.is_some()) {
                files.push((format!("{split}/text"), table(|utterance| utterance.text.as_ref())));
            }
            if utterances
                .values()
                .all(|one| one.language.as_ref().is_some_and(|code| !code.trim().is_empty()))
            {
                files.push((
                    format!("{split}/utt2lang"),
                    table(|utterance| utterance.language.as_ref()),
                ));
            }
        }
        files
    }
}

struct WavScp {
    file: File,
    ids: Rc<HashMap<String, String>>,
    /// The path of each utterance's clip. Kaldi takes a relative one from the working directory, so all are absolute.
    paths: BTreeMap<String, String>,
}

impl SplitWriter for WavScp {
    fn write(&mut self, sample: Sample) -> Result<()> {
        self.paths.insert(self.ids[&sample.name].clone(), sample.span()?.file.to_string());
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<File> {
        let mut sink = BufWriter::new(self.file);
        self.paths.iter().try_for_each(|(id, path)| writeln!(sink, "{id} {path}"))?;
        Ok(sink.into_inner().map_err(std::io::IntoInnerError::into_error)?)
    }
}
