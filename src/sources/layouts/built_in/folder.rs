//! Loose audio files, with whatever lies beside them: `x.txt` and `x.json` for `x.wav`, and the
//! `*.trans.txt` of a LibriSpeech chapter.

use std::collections::{HashMap, HashSet};
use std::ops::Index;
use std::sync::Arc;

use arrow::datatypes::DataType;
use itertools::Itertools;

use crate::error::Result;
use crate::sources::Resolver;
use crate::sources::columns::Columns;
use crate::sources::layouts::claim::{Claim, Findings, Layout, Mode};
use crate::sources::layouts::samples::{FieldNames, Sample, TEXT, audio_rank, is_audio, owner};
use crate::sources::layouts::schema::columns_of;
use crate::sources::layouts::shard::{Entries, Shard, stamp_of};
use crate::sources::record::{AUDIO, Cell, Entry, Value, Wanted};
use crate::sources::reference::Stretch;
use crate::sources::text_file::{lines, read_text, split_word};
use crate::storage::names::{file_name, folder_of, is_hidden, split_suffix};
use crate::storage::{Depth, FileId, Tree, TreeFile, TreePath, concurrently};

const CHAPTER_SUFFIX: &str = ".trans.txt";

pub struct Folder;

impl Layout for Folder {
    fn name(&self) -> &'static str {
        "folder"
    }

    fn detect(&self, tree: &Tree, _: Mode) -> Result<Findings> {
        let (audio, mut found) = (audio_files(tree), Findings::default());
        if audio.is_empty() {
            return Ok(found);
        }
        let neighbours = match tree.is_whole {
            true => Vec::new(),
            false => neighbours(tree, &audio, &mut found.warnings)?,
        };
        let grouped = GroupedFiles::new(FolderFiles { tree: tree.clone(), neighbours }, &audio);
        let claimed = grouped.used_files().filter(|&id| id < tree.id_limit()).collect();
        found.claims.push(Claim::new(FolderShard(Arc::new(grouped)), claimed));
        Ok(found)
    }
}

/// The audio in `tree`. A named file is audio whatever it is called, unless it is a document or the
/// side file of other audio.
fn audio_files(tree: &Tree) -> Vec<FileId> {
    let by_suffix = tree.files().filter(|file| is_audio(&file.name));
    let stems: HashMap<&str, usize> =
        by_suffix.map(|file| (split_suffix(&file.name).0, 0)).collect();
    let is_stray = |name: &str| owner(name, &stems).is_none() && !is_document(name);
    let audio = tree
        .files()
        .filter(|file| is_audio(&file.name) || (tree.is_named(file) && is_stray(&file.name)));
    audio.map(|file| tree.id(file)).collect()
}

/// Whether `name` is a document, such as a shell's `*` picks up along with the audio.
fn is_document(name: &str) -> bool {
    let suffix = split_suffix(name).1.to_ascii_lowercase();
    ["csv", "json", "jsonl", "md", "parquet", "tsv", "txt"].contains(&suffix.as_str())
}

/// The other files in the folders of `audio`, which a tree of named or matching files leaves out.
fn neighbours(tree: &Tree, audio: &[FileId], warnings: &mut Vec<String>) -> Result<Vec<TreeFile>> {
    let listed: HashSet<&str> = tree.files().map(|file| file.name.as_str()).collect();
    let (audio, mut found) = (audio.iter().map(|&id| &tree[id].name), Vec::new());
    for folder in audio.clone().map(|name| folder_of(name)).unique() {
        let path = tree.root.join(folder)?;
        let children = match path.list(Depth::Children) {
            // Permission to read a file is not permission to list its folder.
            Err(error) if error.is_denied() => {
                warnings.push(format!(
                    "{error}; of the files beside the audio, only x.txt and x.json are read"
                ));
                let audio = audio.clone().filter(|name| folder_of(name) == folder);
                usual_neighbours(&path, audio.map(|name| file_name(name)))?
            }
            children => children?,
        };
        let children = children
            .into_iter()
            .map(|file| TreeFile { name: format!("{folder}{}", file.name), ..file });
        found.extend(children.filter(|file| {
            !is_audio(&file.name) && !is_hidden(&file.name) && !listed.contains(&*file.name)
        }));
    }
    Ok(found)
}

/// The transcripts and descriptions of the files called `audio`, in a folder that cannot be listed.
fn usual_neighbours<'a>(
    folder: &TreePath,
    audio: impl Iterator<Item = &'a str>,
) -> Result<Vec<TreeFile>> {
    let names = audio.flat_map(|name| {
        ["txt", "json"].map(|suffix| format!("{}.{suffix}", split_suffix(name).0))
    });
    let look_for = |name: &String| {
        let path = folder.join(name)?;
        let meta = match path.stat() {
            // Whoever may not list a bucket is not told that a key is absent either.
            Err(error) if error.is_denied() && path.is_remote() => None,
            meta => meta?,
        };
        Ok(meta.map(|meta| TreeFile { name: name.clone(), path, meta }))
    };
    Ok(concurrently(&names.unique().collect_vec(), look_for)?.into_iter().flatten().collect())
}

/// The files of a tree, followed by their neighbours outside it. The tree's listing is shared, not
/// copied, since it may have millions of files.
struct FolderFiles {
    tree: Tree,
    neighbours: Vec<TreeFile>,
}

impl FolderFiles {
    fn indices(&self) -> impl Iterator<Item = usize> {
        self.tree.ids().chain((self.tree.id_limit()..).take(self.neighbours.len()))
    }
}

impl Index<usize> for FolderFiles {
    type Output = TreeFile;

    fn index(&self, index: usize) -> &TreeFile {
        match index.checked_sub(self.tree.id_limit()) {
            Some(neighbour) => &self.neighbours[neighbour],
            None => &self.tree[index],
        }
    }
}

/// The files of a folder, grouped into samples.
struct GroupedFiles {
    name: Arc<str>,
    files: FolderFiles,
    samples: Vec<Sample>,
    /// The chapter transcripts in each folder.
    chapters: HashMap<String, Vec<usize>>,
}

impl GroupedFiles {
    fn new(files: FolderFiles, audio: &[usize]) -> Self {
        let mut fields = FieldNames::default();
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
        for index in files.indices().filter(|index| audio.binary_search(index).is_err()) {
            let file = &files[index];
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
        Self { name: files.tree.root.uri().into(), files, samples, chapters }
    }

    /// The indices of the samples' files, and then of the chapter transcripts.
    fn used_files(&self) -> impl Iterator<Item = usize> {
        let files = self.samples.iter().flat_map(|sample| &sample.files).map(|&(_, index)| index);
        files.chain(self.chapters.values().flatten().copied().sorted())
    }

    fn chapters_of(&self, sample: &Sample) -> impl Iterator<Item = &TreeFile> {
        self.chapters
            .get(folder_of(&sample.key))
            .into_iter()
            .flatten()
            .map(|&index| &self.files[index])
    }

    fn entry(&self, sample: &Sample) -> Entry {
        let cell = |(field, index): &(Arc<str>, usize)| {
            let file = &self.files[*index];
            let (path, meta) = (file.path.clone(), file.meta);
            let cell = match &**field {
                AUDIO => Cell::Audio { path, meta: Some(meta), stretch: Stretch::default() },
                _ => Cell::Side { path, meta, name: file.name.to_lowercase().into() },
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
            for (_, line) in lines(read_text(&file.path, resolver)?) {
                let (id, text) = split_word(&line);
                transcripts.insert(id.into(), text.into());
            }
        }
        Ok(transcripts)
    }
}

struct FolderShard(Arc<GroupedFiles>);

impl Shard for FolderShard {
    fn name(&self) -> &Arc<str> {
        &self.0.name
    }

    fn bytes(&self) -> Option<u64> {
        Some(self.0.samples.iter().map(|sample| self.0.files[sample.files[0].1].meta.size).sum())
    }

    fn stamp(&self) -> Option<u64> {
        Some(stamp_of(self.0.used_files().map(|index| &self.0.files[index])))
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
