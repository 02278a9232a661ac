//! Loose audio files, with whatever lies beside them: `x.txt` and `x.json` for `x.wav`, and the
//! `*.trans.txt` of a LibriSpeech chapter.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::manifest::{lines, split_word};
use super::samples::{
    Fields, Sample, TEXT, audio_rank, columns_of, file_name, folder_of, owner, split_suffix,
};
use super::{Choice, Entries, Layout, Shard, stamp_of};
use crate::error::{ErrorKind, Result};
use crate::sources::Resolver;
use crate::sources::columns::Columns;
use crate::sources::pattern::{Listing, is_litter};
use crate::sources::record::{AUDIO, Cell, Entry, Unread, Value, Wanted};
use crate::sources::reference::Stretch;
use crate::storage::{DENIED, Depth, File, Location, concurrently};

const CHAPTER_SUFFIX: &str = ".trans.txt";

pub struct Folder;

impl Layout for Folder {
    fn name(&self) -> &'static str {
        "folder"
    }

    fn claim(&self, listing: &mut Listing, _: &Resolver, _: Choice) -> Result<Vec<Arc<dyn Shard>>> {
        let mut files = std::mem::take(&mut listing.files);
        // A file named on its own is audio whatever it is called, unless it lies beside some that is.
        let stems: HashMap<&str, usize> = files
            .iter()
            .filter(|file| audio_rank(&file.name).is_some())
            .map(|file| (split_suffix(&file.name).0, 0))
            .collect();
        let is_audio = |file: &File| {
            let is_stray = || owner(&file.name, &stems).is_none() && !is_document(&file.name);
            audio_rank(&file.name).is_some() || (listing.named.contains(&file.name) && is_stray())
        };
        let audio: Vec<usize> = files.iter().positions(is_audio).collect();
        if audio.is_empty() {
            return Ok(Vec::new());
        }
        if !listing.is_whole {
            let neighbours = neighbours(listing, &files, &audio)?;
            files.extend(neighbours);
        }
        Ok(vec![Arc::new(Files(Arc::new(Grouped::new(listing.root.uri().into(), files, &audio))))])
    }
}

/// What a shell's `*` picks up along with the audio.
fn is_document(name: &str) -> bool {
    let suffix = split_suffix(name).1.to_ascii_lowercase();
    ["csv", "json", "jsonl", "md", "parquet", "tsv", "txt"].contains(&suffix.as_str())
}

/// The other files in the folders of the selected audio, which a selection leaves out.
fn neighbours(listing: &Listing, files: &[File], audio: &[usize]) -> Result<Vec<File>> {
    let listed: std::collections::HashSet<&str> =
        files.iter().map(|file| file.name.as_str()).collect();
    let mut found = Vec::new();
    for folder in audio.iter().map(|&index| folder_of(&files[index].name)).unique() {
        let children = match listing.root.join(folder)?.list(Depth::Children) {
            // Leave to read a file is not leave to list its folder.
            Err(error) if error.kind() == ErrorKind::Io && error.to_string().contains("denied") => {
                tracing::warn!(
                    "{error}; of the files beside the audio, only x.txt and x.json are read"
                );
                let audio = audio
                    .iter()
                    .map(|&index| &files[index].name)
                    .filter(|name| folder_of(name) == folder);
                usual_neighbours(&listing.root.join(folder)?, audio.map(|name| file_name(name)))?
            }
            children => children?,
        };
        let children = children
            .into_iter()
            .map(|file| File { name: format!("{folder}{}", file.name), ..file });
        found.extend(children.filter(|file| {
            audio_rank(&file.name).is_none()
                && !is_litter(&file.name)
                && !listed.contains(&*file.name)
        }));
    }
    Ok(found)
}

/// The transcripts and descriptions of the files called `audio`, in a folder that cannot be listed.
fn usual_neighbours<'a>(
    folder: &Location,
    audio: impl Iterator<Item = &'a str>,
) -> Result<Vec<File>> {
    let names = audio.flat_map(|name| {
        ["txt", "json"].map(|suffix| format!("{}.{suffix}", split_suffix(name).0))
    });
    let look_for = |name: &String| {
        let location = folder.join(name)?;
        let meta = match location.stat() {
            // Whoever may not list a bucket is not told that a key is absent either.
            Err(error) if error.to_string().contains(DENIED) => None,
            meta => meta?,
        };
        Ok(meta.map(|meta| File { name: name.clone(), location, meta }))
    };
    Ok(concurrently(&names.unique().collect_vec(), look_for)?.into_iter().flatten().collect())
}

struct Grouped {
    name: Arc<str>,
    files: Vec<File>,
    samples: Vec<Sample>,
    /// The chapter transcripts in each folder.
    chapters: HashMap<String, Vec<usize>>,
}

impl Grouped {
    fn new(name: Arc<str>, files: Vec<File>, audio: &[usize]) -> Self {
        let mut fields = Fields::default();
        let stem = |index: usize| split_suffix(&files[index].name).0;
        // Of `x.flac` and `x.wav`, the preferred has the key `x` and the other keeps its suffix.
        let mut stems: HashMap<&str, usize> = HashMap::new();
        for position in
            (0..audio.len()).sorted_by_key(|&position| audio_rank(&files[audio[position]].name))
        {
            stems.entry(stem(audio[position])).or_insert(position);
        }
        let sample = |(position, &index): (usize, &usize)| {
            let mut key = stem(index).to_owned();
            if stems[stem(index)] != position {
                key.clone_from(&files[index].name);
                while stems.contains_key(&*key) {
                    key.push('~');
                }
            }
            Sample { key, files: vec![(fields.audio(), index)] }
        };
        let mut samples: Vec<Sample> = audio.iter().enumerate().map(sample).collect();

        let mut chapters: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, file) in
            files.iter().enumerate().filter(|(index, _)| audio.binary_search(index).is_err())
        {
            match owner(&file.name, &stems) {
                Some((position, field)) => {
                    let field = if field.eq_ignore_ascii_case("txt") { TEXT } else { field };
                    samples[position].files.push((fields.name(field), index));
                }
                None if file.name.ends_with(CHAPTER_SUFFIX) => {
                    chapters.entry(folder_of(&file.name).into()).or_default().push(index)
                }
                None => {}
            }
        }
        Self { name, files, samples, chapters }
    }

    fn chapters_of(&self, sample: &Sample) -> impl Iterator<Item = &File> {
        self.chapters
            .get(folder_of(&sample.key))
            .into_iter()
            .flatten()
            .map(|&index| &self.files[index])
    }

    fn entry(&self, sample: &Sample) -> Entry {
        let cell = |(field, index): &(Arc<str>, usize)| {
            let file = &self.files[*index];
            let unread = Unread::File(file.location.clone(), Some(file.meta));
            let cell = match &**field {
                AUDIO => Cell::Audio(unread, Stretch::default()),
                _ => Cell::Side(unread, file.name.to_lowercase().into()),
            };
            (Arc::clone(field), cell)
        };
        let files = sample
            .files
            .iter()
            .map(|&(_, index)| &self.files[index])
            .chain(self.chapters_of(sample));
        Entry {
            key: sample.key.clone(),
            cells: sample.files.iter().map(cell).collect(),
            stamp: Some(stamp_of(files)),
            error: None,
        }
    }

    /// The lines `ID TEXT` of the chapter transcripts beside `sample`.
    fn transcripts(&self, sample: &Sample, resolver: &Resolver) -> Result<HashMap<String, String>> {
        let mut transcripts = HashMap::new();
        for file in self.chapters_of(sample) {
            for (_, line) in lines(resolver.read_text(&file.location)?) {
                let (id, text) = split_word(&line);
                transcripts.insert(id.into(), text.into());
            }
        }
        Ok(transcripts)
    }
}

struct Files(Arc<Grouped>);

impl Shard for Files {
    fn name(&self) -> &Arc<str> {
        &self.0.name
    }

    fn bytes(&self) -> Option<u64> {
        Some(self.0.samples.iter().map(|sample| self.0.files[sample.files[0].1].meta.size).sum())
    }

    fn stamp(&self) -> Option<u64> {
        let files = self.0.samples.iter().flat_map(|sample| &sample.files).map(|&(_, index)| index);
        let chapters = self.0.chapters.values().flatten().copied().sorted();
        Some(stamp_of(files.chain(chapters).map(|index| &self.0.files[index])))
    }

    fn has_loose_files(&self) -> bool {
        true
    }

    fn columns(&self, resolver: &Resolver) -> Result<Option<Columns>> {
        let mut columns =
            columns_of(self.0.samples.iter().map(|sample| self.0.entry(sample)), resolver)?;
        if !self.0.chapters.is_empty() {
            columns.add(&TEXT.into(), DataType::Utf8);
        }
        Ok(Some(columns))
    }

    fn entries(&self, resolver: &Arc<Resolver>, wanted: &Wanted) -> Result<Entries> {
        let (grouped, text): (_, Arc<str>) = (Arc::clone(&self.0), TEXT.into());
        let resolver = Arc::clone(resolver);
        let wants_chapters = wanted.has(TEXT) && !grouped.chapters.is_empty();
        let (mut open_folder, mut transcripts) = (None, Ok(HashMap::new()));
        Ok(Box::new((0..grouped.samples.len()).map(move |position| {
            let sample = &grouped.samples[position];
            let mut entry = grouped.entry(sample);
            if wants_chapters && !sample.files.iter().any(|(field, _)| *field == text) {
                let folder = folder_of(&sample.key);
                if open_folder.as_deref() != Some(folder) {
                    (open_folder, transcripts) =
                        (Some(folder.to_owned()), grouped.transcripts(sample, &resolver));
                }
                let cell = match &transcripts {
                    Ok(lines) => lines
                        .get(&sample.key[folder.len()..])
                        .map(|line| Cell::Ready(Value::Text(line.clone()))),
                    Err(error) => Some(Cell::Broken(error.clone())),
                };
                entry.cells.extend(cell.map(|cell| (Arc::clone(&text), cell)));
            }
            Ok(entry)
        })))
    }
}
