//! The fields that a loose audio file gets from beyond its own side files: from lists, parallel folders and its path.

use std::sync::Arc;

use itertools::Itertools;

use super::corpora;
use super::samples::is_audio;
use super::schema::columns_of;
use super::splits;
use super::transcripts::{List, Lists, Origin, TextFolders};
use crate::error::{ErrorKind, Result};
use crate::sources::Resolver;
use crate::sources::columns::Columns;
use crate::sources::record::{
    AUDIO, Cell, Entry, Pick, SPLIT, STANDARD_FIELDS, TEXT, Value, Wanted,
};
use crate::sources::subtitles;
use crate::storage::names::split_suffix;
use crate::storage::{FileId, Tree, TreeFile};

/// Describes the audio files of one tree.
pub struct Describer {
    lists: Arc<Lists>,
    text_folders: TextFolders,
}

impl Describer {
    pub fn new(tree: &Tree, lists: Arc<Lists>) -> Self {
        Self { lists, text_folders: TextFolders::new(tree) }
    }

    /// Whether `tree` has audio, and shows no sign of being anything but samples.
    pub fn has_only_samples(&self, tree: &Tree) -> bool {
        let is_whole = tree.ids().count() == tree.with_prefix("").len();
        let is_plain = |audio| {
            self.text_file(tree, audio).is_none()
                && corpora::of_audio(&tree.full_name(&audio.name)).is_none()
        };
        is_whole && tree.files().find(|file| is_audio(&file.name)).is_some_and(is_plain)
    }

    /// The transcript of `audio` in a parallel folder.
    pub fn text_file(&self, tree: &Tree, audio: &TreeFile) -> Option<FileId> {
        self.text_folders.find(tree, &audio.name)
    }

    pub fn list_files(&self) -> impl Iterator<Item = &TreeFile> {
        self.lists.all().map(|list| &list.file)
    }

    /// The files that may describe `audio`.
    pub fn files_of<'a>(
        &'a self,
        tree: &'a Tree,
        audio: &TreeFile,
    ) -> impl Iterator<Item = &'a TreeFile> + use<'a> {
        let lists = self.lists_of(tree, audio).into_iter().map(|list| &list.file);
        lists.chain(self.text_file(tree, audio).map(|id| &tree[id]))
    }

    fn lists_of(&self, tree: &Tree, audio: &TreeFile) -> Vec<&Arc<List>> {
        if self.lists.is_empty() {
            return Vec::new();
        }
        // Clips in `a/` and `b/` may have the same names, which `a.csv` and `b.csv` give bare.
        let full_name = tree.full_name(&audio.name);
        let (mut lists, others): (Vec<_>, Vec<_>) =
            self.lists.above(&full_name).partition(|list| list.is_named_for(&full_name));
        lists.extend(others);
        lists
    }

    /// The recordings in the file `audio`, whose own side files `entry` has. The first list with any rows for it says what they are.
    pub fn describe(
        &self,
        mut entry: Entry,
        tree: &Tree,
        audio: &TreeFile,
        wanted: &Wanted,
        resolver: &Resolver,
    ) -> Result<Vec<Entry>> {
        let lists = self.lists_of(tree, audio);
        let selects = lists.iter().any(|list| list.selects);
        if !(selects || wanted.has_side_fields() || lists.iter().any(|list| list.origin.may_cut)) {
            return Ok(vec![entry]);
        }
        let (full_name, mut fault) = (tree.full_name(&audio.name), None);
        for list in &lists {
            let rows = match list.find(&full_name, resolver) {
                Ok(rows) if rows.is_empty() => continue,
                Err(error) if error.kind() == ErrorKind::Data => {
                    fault.get_or_insert(error);
                    continue;
                }
                rows => rows?,
            };
            let of_row = |(part, cells): (_, Vec<(Arc<str>, Cell)>)| {
                let mut entry = entry.clone();
                for (_, cell) in entry.cells.iter_mut().filter(|(name, _)| **name == *AUDIO) {
                    if let Cell::Audio { part: whole, .. } = cell {
                        *whole = part;
                    }
                }
                entry.key += &part.key_suffix();
                let new = cells.into_iter().filter(|(name, _)| !entry.has(name)).collect_vec();
                entry.cells.extend(new);
                self.complete(entry, tree, audio, Some(list.origin))
            };
            return Ok(rows.into_iter().map(of_row).collect());
        }
        if selects && fault.is_none() {
            return Ok(Vec::new());
        }
        let fault = fault.filter(|_| !entry.has(TEXT));
        entry.cells.extend(fault.map(|error| (TEXT.into(), Cell::Broken(error))));
        Ok(vec![self.complete(entry, tree, audio, lists.first().map(|list| list.origin))])
    }

    /// Adds to `entry` those of the standard fields that it lacks, and any others that its path gives.
    fn complete(
        &self,
        mut entry: Entry,
        tree: &Tree,
        audio: &TreeFile,
        origin: Option<Origin>,
    ) -> Entry {
        let full_name = tree.full_name(&audio.name);
        entry = entry.with_standard_fields();
        if let Some(file) =
            self.text_file(tree, audio).map(|id| &tree[id]).filter(|_| !entry.has(TEXT))
        {
            let name = file.name.to_lowercase().into();
            entry
                .cells
                .push((TEXT.into(), Cell::Side { path: file.path(), meta: file.meta, name }));
        }
        // Subtitles in several languages do not say which is spoken.
        let subtitles = entry
            .cells
            .iter()
            .filter(|(name, cell)| subtitles::is_field(name) && matches!(cell, Cell::Side { .. }));
        let subtitles = subtitles.min_set_by_key(|(name, _)| name.contains('.'));
        let mut languages = subtitles
            .iter()
            .map(|(name, _)| split_suffix(name).0.split('-').next().filter(|_| name.contains('.')));
        if let Some((_, file)) =
            subtitles.first().filter(|_| !entry.has(TEXT) && languages.all_equal())
        {
            entry.cells.push((TEXT.into(), Cell::Subtitles(Box::new(file.clone()))));
        }
        // TIMIT has phones and words beside its sentences, and all three start their lines with times.
        if entry.has("phn") || entry.has("wrd") {
            for (_, cell) in entry.cells.iter_mut().filter(|(name, _)| **name == *TEXT) {
                *cell = Cell::Within(Box::new(cell.clone()), Pick::AfterTimes);
            }
        }
        let origin = origin
            .filter(|origin| origin.audio.is_some())
            .or_else(|| corpora::of_audio(&full_name));
        let of_path = origin.into_iter().flat_map(|origin| corpora::fields_of(origin, &full_name));
        let of_path = of_path.chain(splits::of_audio(&audio.name).map(|split| (SPLIT, split)));
        entry = of_path.fold(entry, |entry, (name, text)| entry.with(name, Value::Text(text)));

        let json = entry
            .cells
            .iter()
            .find(|(name, cell)| **name == *"json" && matches!(cell, Cell::Side { .. }));
        let lacking = STANDARD_FIELDS.into_iter().filter(|(name, _)| !entry.has(name));
        let of_json =
            json.into_iter().cartesian_product(lacking).map(|((_, json), (name, called))| {
                (name.into(), Cell::Within(Box::new(json.clone()), Pick::Json(called)))
            });
        let of_json = of_json.collect_vec();
        entry.cells.extend(of_json);
        entry
    }

    /// The columns of `samples`, each an entry with its audio. Of the lists, only the first rows of one of each kind are read.
    pub fn columns<'a>(
        &self,
        tree: &Tree,
        samples: impl Iterator<Item = (Entry, Option<&'a TreeFile>)>,
        resolver: &Resolver,
    ) -> Result<Columns> {
        const MOST_LISTS: usize = 16;
        let mut lists = Vec::new();
        let entries = samples.map(|(entry, audio)| {
            let Some(audio) = audio else { return entry.with_standard_fields() };
            let its = self.lists_of(tree, audio);
            let origin = its.first().map(|list| list.origin);
            lists.extend(its);
            self.complete(entry, tree, audio, origin)
        });
        let own = columns_of(entries, resolver)?;
        let kind = |list: &&Arc<List>| {
            (list.origin.corpus, list.origin.corpus.is_empty().then(|| list.file.name.clone()))
        };
        let mut listed = Columns::default();
        for list in lists.into_iter().unique_by(kind).take(MOST_LISTS) {
            listed.extend(list.columns(resolver)?);
        }
        listed.extend(own);
        Ok(listed)
    }

    /// Where the fields of these `audio` files come from.
    pub fn explain(&self, tree: &Tree, audio: &[&TreeFile]) -> Vec<String> {
        let lists = audio
            .iter()
            .flat_map(|audio| self.lists_of(tree, audio))
            .unique_by(|list| list.origin.corpus);
        let lists = lists.map(|list| match list.origin.corpus {
            "" => format!("fields come from {}, which names the audio", list.file.name),
            corpus => format!("fields come from {}, as in {corpus}", list.file.name),
        });
        let parallel = audio.iter().find_map(|audio| self.text_file(tree, audio));
        let parallel = parallel
            .map(|id| format!("transcripts are in a parallel folder, as {} is", tree[id].name));
        let corpus = audio.iter().find_map(|audio| corpora::of_audio(&tree.full_name(&audio.name)));
        lists
            .chain(parallel)
            .chain(corpus.map(|origin| format!("paths are those of {}", origin.corpus)))
            .collect()
    }
}
