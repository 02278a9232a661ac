//! From file names to samples: which files are audio, which belong together, and under what key.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use crate::sources::record::{AUDIO, column_name};
use crate::storage::names::{folder_of, split_suffix};

/// The suffixes of audio files, in order of preference for when a sample has the same sound several times.
const AUDIO_SUFFIXES: [&str; 40] = [
    "flac", "mp3", "wav", "ogg", "opus", "m4a", "aac", "3gp", "ac3", "aif", "aifc", "aiff", "amr",
    "ape", "au", "avi", "awb", "bwf", "caf", "flv", "m4b", "mka", "mkv", "mov", "mp2", "mp4",
    "mpga", "nist", "oga", "rf64", "shn", "sph", "spx", "tta", "w64", "wave", "weba", "webm",
    "wma", "wv",
];

/// The transcript's column, in every layout that does not name its own.
pub const TEXT: &str = "text";

/// Whether `path` is named like an audio file.
pub fn is_audio(path: &str) -> bool {
    audio_rank(path).is_some()
}

/// The rank of the suffix of `path` among audio formats, where lower is preferred, or `None` if it
/// is not audio.
pub fn audio_rank(path: &str) -> Option<usize> {
    let suffix = split_suffix(path).1;
    AUDIO_SUFFIXES.iter().position(|known| known.eq_ignore_ascii_case(suffix))
}

/// The files of one recording, as indices into the caller's list.
#[derive(Debug, PartialEq)]
pub struct Sample {
    pub key: String,
    /// Each file with its field. The preferred audio is the field `audio`.
    pub files: Vec<(Arc<str>, usize)>,
}

/// Groups the members of a tar, in the order in which keys first appear.
///
/// The key is WebDataset's: the path up to the first dot of its last part. Where that would put
/// audio with different stems together (`ep 2.0.mp3`, `ep 2.1.mp3`), each stem is a key.
pub fn group(names: &[&str]) -> Vec<Sample> {
    let mut groups: Vec<(&str, Vec<usize>)> = Vec::new();
    let mut positions = HashMap::new();
    for (index, name) in names.iter().enumerate() {
        let last_part = folder_of(name).len();
        let key = &name[..name[last_part..].find('.').map_or(name.len(), |dot| last_part + dot)];
        // A file with no suffix, such as README, is in no sample.
        if key.len() < name.len() {
            let position = *positions.entry(key).or_insert_with(|| {
                groups.push((key, Vec::new()));
                groups.len() - 1
            });
            groups[position].1.push(index);
        }
    }
    let mut fields = FieldNames::default();
    groups
        .into_iter()
        .flat_map(|(key, members)| split_by_stem(key, &members, names, &mut fields))
        .collect()
}

fn split_by_stem(
    key: &str,
    members: &[usize],
    names: &[&str],
    fields: &mut FieldNames,
) -> Vec<Sample> {
    let audio = members.iter().map(|&index| names[index]).filter(|name| is_audio(name));
    let mut stems: Vec<&str> = audio.map(|name| split_suffix(name).0).unique().collect();
    if stems.is_empty() {
        stems.push(key);
    }
    let positions: HashMap<&str, usize> = stems.iter().copied().zip(0..).collect();
    let mut files: Vec<Vec<(&str, usize)>> = vec![Vec::new(); stems.len()];
    for &index in members {
        let name = names[index];
        match owner(name, &positions) {
            Some((position, field)) => files[position].push((field, index)),
            // `talk.json` beside `talk.left.wav` and `talk.right.wav` is about both.
            None => files.iter_mut().for_each(|files| files.push((&name[key.len() + 1..], index))),
        }
    }
    let keys = if stems.len() == 1 { vec![key] } else { stems };
    let sample = |(stem, files): (&str, Vec<(&str, usize)>)| {
        let preferred =
            files.iter().filter_map(|&(_, index)| Some((audio_rank(names[index])?, index))).min();
        let name = |&(field, index): &(&str, usize)| {
            // `x.json` and `x.left.json` beside `x.left.wav` both shorten to `json`, so neither does.
            let is_ambiguous =
                files.iter().any(|&(other, at)| other == field && names[at] != names[index]);
            let field = if is_ambiguous { &names[index][key.len() + 1..] } else { field };
            let is_preferred = preferred.is_some_and(|(_, at)| names[at] == names[index]);
            (if is_preferred { fields.audio() } else { fields.name(field) }, index)
        };
        Sample { key: stem.into(), files: files.iter().map(name).collect() }
    };
    keys.into_iter().zip(files).map(sample).collect()
}

/// The longest of `stems` that `name` starts with, before a dot, and the field after that dot.
pub fn owner<'a>(name: &'a str, stems: &HashMap<&str, usize>) -> Option<(usize, &'a str)> {
    let last_part = folder_of(name).len();
    let dots = name.rmatch_indices('.').map(|(dot, _)| dot).take_while(|&dot| dot > last_part);
    dots.into_iter().find_map(|dot| Some((*stems.get(&name[..dot])?, &name[dot + 1..])))
}

/// Column names, each allocated once.
#[derive(Default)]
pub struct FieldNames(HashMap<String, Arc<str>>);

impl FieldNames {
    /// The column of the files whose suffix is `field`. A trailing `.gz` is only packaging.
    pub fn name(&mut self, field: &str) -> Arc<str> {
        if !self.0.contains_key(field) {
            let lower = field.to_lowercase();
            self.0.insert(field.into(), column_name(lower.strip_suffix(".gz").unwrap_or(&lower)));
        }
        Arc::clone(&self.0[field])
    }

    pub fn audio(&mut self) -> Arc<str> {
        Arc::clone(self.0.entry("/".into()).or_insert_with(|| AUDIO.into()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn grouped(names: &[&str]) -> Vec<String> {
        let show = |sample: Sample| {
            format!(
                "{}: {}",
                sample.key,
                sample.files.iter().map(|(field, index)| format!("{field}={index}")).join(" ")
            )
        };
        group(names).into_iter().map(show).collect()
    }

    #[test]
    fn members_need_not_be_adjacent_and_dots_in_folders_do_not_count() {
        let names =
            ["a.b/x.FLAC", "a.b/y.wav", "README", "a.b/x.vad.npy", "a.b/y.TXT", "a.b/z.json.gz"];
        assert_eq!(
            grouped(&names),
            ["a.b/x: audio=0 vad.npy=3", "a.b/y: audio=1 txt=4", "a.b/z: json=5"]
        );
    }

    #[test]
    fn flac_is_preferred_and_the_rest_are_fields() {
        assert_eq!(grouped(&["x.ogg", "x.flac", "x.mp3"]), ["x: ogg=0 audio=1 mp3=2"]);
    }

    #[test]
    fn audio_with_different_stems_is_never_merged() {
        assert_eq!(grouped(&["ep 2.0.mp3", "ep 2.0.txt"]), ["ep 2: audio=0 txt=1"]);
        let names = ["ep 2.0.mp3", "ep 2.1.mp3", "ep 2.1.txt", "ep 2.json"];
        assert_eq!(grouped(&names), ["ep 2.0: audio=0 json=3", "ep 2.1: audio=1 txt=2 json=3"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_stem_of_audio_is_one_sample_and_no_member_is_lost(
            names in prop::collection::btree_set(r"(d\.e/)?[aé](\.[01]){0,2}\.(wav|FLAC|txt|vad\.npy)", 0..12)
                .prop_map(Vec::from_iter)
                .prop_shuffle(),
        ) {
            let names = names.iter().map(String::as_str).collect_vec();
            let samples = group(&names);
            prop_assert!(samples.iter().map(|sample| &sample.key).all_unique());
            let members = samples.iter().flat_map(|sample| &sample.files).map(|&(_, at)| at);
            prop_assert_eq!(members.unique().count(), names.len());

            let stem = |name: &str| Some(name.strip_suffix(".wav").or(name.strip_suffix(".FLAC"))?.to_owned());
            let mut stems = Vec::new();
            for Sample { key, files } in &samples {
                let its = files.iter().filter_map(|&(_, at)| stem(names[at])).unique().collect_vec();
                prop_assert!(its.len() <= 1 && its.iter().all(|stem| stem.starts_with(key)));
                prop_assert_eq!(files.iter().filter(|(field, _)| **field == *AUDIO).count(), its.len());
                prop_assert!(files.iter().map(|(field, _)| field).all_unique(), "{key}: {files:?}");
                stems.extend(its);
            }
            prop_assert!(stems.iter().all_unique());
        }
    }
}
