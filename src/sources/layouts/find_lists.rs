//! Finding the files of a tree that are lists of transcripts.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::claim::Claim;
use super::corpora::{self, Known};
use super::samples::{is_audio, is_side_file};
use super::splits;
use super::transcripts::{Format, List, Origin, TextFolders};
use super::unread::is_document;
use crate::error::{ErrorKind, Result};
use crate::sources::Resolver;
use crate::sources::text_file::head;
use crate::storage::names::{
    ancestors, file_name, folder_of, has_archive_suffix, has_suffix, split_suffix,
    without_compression,
};
use crate::storage::{FileId, Reach, Tree, TreeFile, concurrently};

/// More files than this that are named like one corpus's lists are taken for them unseen.
const MOST_CHECKED: usize = 400;
/// How many kinds of other text file are tried as lists.
const MOST_GUESSED: usize = 64;
const LIST_SUFFIXES: [&str; 10] =
    [".txt", ".tsv", ".csv", ".psv", ".list", ".lst", ".trans", ".ctm", ".jsonl", ".json"];

/// The lists in `tree` that are named as a known corpus names its own. For those that were themselves
/// the input, the audio that they describe is added to `more_trees`.
pub fn of_known_corpora(tree: &Tree, more_trees: &mut Vec<Tree>) -> Result<Vec<(FileId, List)>> {
    let mut candidates: BTreeMap<usize, (&Known, Vec<&TreeFile>)> = BTreeMap::new();
    for file in tree.files().filter(|file| !is_audio(&file.name)) {
        for (number, known) in
            corpora::with_list_called(&file.name).filter(|_| !is_side_file(tree, file))
        {
            candidates.entry(number).or_insert((known, Vec::new())).1.push(file);
        }
    }
    let mut lists = BTreeMap::new();
    for (known, files) in candidates.into_values() {
        let (format, origin) = (known.convention.format, known.origin());
        let scopes = files.into_iter().filter(|file| !lists.contains_key(&tree.id(file)));
        let scopes = scopes
            .filter_map(|file| Some((file, known.scope(&tree.full_name(&file.name))?)))
            .collect_vec();
        let (test, read) = (format.test(), format.reader());
        let is_unseen = scopes.len() > MOST_CHECKED || origin.may_cut;
        let fits =
            concurrently(&scopes, |(file, _)| Ok(is_unseen || test(&head(file, &tree.reader)?)))?;
        for ((file, (above, described)), _) in
            scopes.into_iter().zip(fits).filter(|(_, fits)| *fits)
        {
            let scope = (0..=above).fold(file.path(), |path, _| path.parent()).join(&described)?;
            let full_name = scope.full_name();
            // A manifest whose audio has been unpacked is read as any other.
            let has_audio = |tree: &Tree| {
                let mut files =
                    tree.name_of(&full_name).into_iter().flat_map(|name| files_in(tree, name));
                files.any(|file| {
                    has_archive_suffix(&file.name) || (!origin.may_cut && is_audio(&file.name))
                })
            };
            let mut list = List::new(file, read(file)?, full_name.clone(), origin);
            if !has_audio(tree) {
                if tree.is_whole {
                    continue;
                }
                list.selects = true;
                if !more_trees.iter().any(has_audio) {
                    let Some(found) = Some(Tree::at(scope, &tree.reader)?).filter(has_audio) else {
                        continue;
                    };
                    more_trees.push(only_audio(found));
                }
            }
            lists.insert(tree.id(file), list);
        }
    }
    Ok(lists.into_iter().collect())
}

/// `tree` without its manifests and lists, which were not asked for.
fn only_audio(mut tree: Tree) -> Tree {
    let is_kept = |file: &TreeFile| {
        is_audio(&file.name) || has_archive_suffix(&file.name) || is_side_file(&tree, file)
    };
    let others = tree.ids().filter(|&id| !is_kept(&tree[id])).collect_vec();
    tree.hide(others);
    tree
}

/// The other text files in `tree` that turn out to describe some of its audio.
pub fn of_any_corpus(tree: &Tree, resolver: &Resolver) -> Result<Vec<(FileId, List)>> {
    let has_audio = |folder: &&str| files_in(tree, folder).any(holds_audio);
    if !has_audio(&"") {
        return Ok(Vec::new());
    }
    // The transcript of one clip may start with a word that is another clip's name.
    let of_one_clip = LazyCell::new(|| {
        let folders = TextFolders::new(tree);
        let audio = tree.files().filter(|file| is_audio(&file.name));
        audio.filter_map(|file| folders.find(tree, &file.name)).collect::<HashSet<_>>()
    });
    let is_candidate = |file: &&TreeFile| {
        has_suffix(without_compression(&file.name), &LIST_SUFFIXES)
            && !is_side_file(tree, file)
            && !is_document(&file.name)
            && !of_one_clip.contains(&tree.id(file))
    };
    // A corpus may have a list in each of thousands of folders. One stands for all that are named alike.
    let shape = |file: &&TreeFile| {
        (file.name.matches('/').count(), file_name(&file.name).replace(char::is_numeric, ""))
    };
    let kinds = tree
        .files()
        .filter(is_candidate)
        .into_group_map_by(shape)
        .into_iter()
        .sorted_by(|a, b| a.0.cmp(&b.0));
    let mut lists = Vec::new();
    for (_, files) in kinds.take(MOST_GUESSED) {
        let Some(format) = Format::guess(&files[0].name, &head(files[0], &tree.reader)?) else {
            continue;
        };
        let read = format.reader();
        let list = |file: &&TreeFile| -> Result<_> {
            let scope = ancestors(&file.name).skip(1).find(has_audio).unwrap_or_default();
            Ok((
                tree.id(file),
                List::new(file, read(file)?, tree.full_name(scope), Origin::UNKNOWN),
            ))
        };
        let (_, first) = list(&files[0])?;
        if !describes_any(&first, tree, resolver, |_| true)? {
            continue;
        }
        // With a list for each recording or speaker, asking them all about every file would take quadratic time.
        let mut namesakes = if files.len() > 1 { namesakes(tree, &files) } else { HashMap::new() };
        let is_elsewhere = |name: &str| {
            namesakes.get(stem(files[0])).is_none_or(|own| !ancestors(name).contains(own))
        };
        if !namesakes.is_empty() && describes_any(&first, tree, resolver, is_elsewhere)? {
            namesakes.clear();
        }
        for file in &files {
            let (id, mut list) = list(file)?;
            let namesake = namesakes.get(stem(file)).map(|name| tree.full_name(name));
            list.scope =
                namesake.filter(|name| name.starts_with(&list.scope)).unwrap_or(list.scope);
            lists.push((id, list));
        }
    }
    // Of a list of everything and one of a split, the second says more.
    lists.sort_by_key(|(_, list)| splits::of_shard(file_name(&list.file.name)).is_none());
    Ok(lists)
}

fn stem(file: &TreeFile) -> &str {
    split_suffix(file_name(&file.name)).0
}

/// For each stem of `lists` that just one audio file or folder of audio has, the name of that.
fn namesakes<'a>(tree: &'a Tree, lists: &[&TreeFile]) -> HashMap<&'a str, &'a str> {
    let stems: HashSet<&str> = lists.iter().map(|file| stem(file)).collect();
    let named = tree.files().filter(|file| is_audio(&file.name)).flat_map(|file| {
        let folders = ancestors(&file.name).skip(1).map(|folder| (file_name(folder), folder));
        folders.chain([(stem(file), &*file.name)])
    });
    let named = named.filter(|(stem, _)| stems.contains(stem)).unique().into_group_map();
    named.into_iter().filter(|(_, all)| all.len() == 1).map(|(stem, all)| (stem, all[0])).collect()
}

/// The manifest of `claim` as a list, if its audio is not where it says, but in archives beside it. Inside
/// an archive, the audio may be anywhere.
pub fn of_misplaced(
    claim: &Claim,
    tree: &Tree,
    resolver: &Resolver,
) -> Result<Option<(FileId, List)>> {
    const SAMPLED_ROWS: usize = 16;
    let (Some(manifest), &[id]) = (&claim.manifest, &claim.files[..]) else { return Ok(None) };
    let is_inside = tree.root.as_archive().is_some();
    let folder = if is_inside { "" } else { folder_of(&tree[id].name).trim_end_matches('/') };
    let may_have_it =
        |file: &TreeFile| has_archive_suffix(&file.name) || (is_inside && is_audio(&file.name));
    if !files_in(tree, folder).any(may_have_it) {
        return Ok(None);
    }
    let Ok(rows) = manifest.entries(resolver, true) else { return Ok(None) };
    for entry in rows.take(SAMPLED_ROWS).map_while(Result::ok) {
        if let Some(file) = entry.audio().and_then(|cell| cell.file())
            && file.stat()?.is_some()
        {
            return Ok(None);
        }
    }
    let list = List::new(&tree[id], Arc::clone(manifest), tree.full_name(folder), Origin::UNKNOWN);
    Ok(describes_any(&list, tree, resolver, |_| true)?.then_some((id, list)))
}

fn holds_audio(file: &TreeFile) -> bool {
    is_audio(&file.name) || has_archive_suffix(&file.name)
}

/// The file called `name`, or those in the folder of that name.
fn files_in<'a>(
    tree: &'a Tree,
    name: &str,
) -> impl Iterator<Item = &'a TreeFile> + Clone + use<'a> {
    let below = tree.with_prefix(&if name.is_empty() { String::new() } else { format!("{name}/") });
    tree.find(name)
        .map(|id| &tree[id])
        .into_iter()
        .chain(below.iter().filter(|file| !tree.is_hidden(file)))
}

/// Whether `list` has a row for any of a sample of the audio that it would describe, among the files whose name `counts`.
fn describes_any(
    list: &List,
    tree: &Tree,
    resolver: &Resolver,
    counts: impl Fn(&str) -> bool + Copy,
) -> Result<bool> {
    const SAMPLED_FILES: usize = 20_000;
    const SAMPLED_ARCHIVES: usize = 3;
    const PEEK: Reach = Reach { members: 1000, streamed_bytes: 4 << 20 };
    let has_row = |full_name: String| match list.find(&full_name, resolver) {
        Err(error) if error.kind() == ErrorKind::Data => Ok(false),
        rows => rows.map(|rows| !rows.is_empty()),
    };
    let files = files_in(tree, tree.name_of(&list.scope).unwrap_or_default())
        .filter(move |file| counts(&file.name));
    let audio = files.clone().filter(|file| is_audio(&file.name));
    for file in audio.clone().step_by(audio.count() / SAMPLED_FILES + 1) {
        if has_row(tree.full_name(&file.name))? {
            return Ok(true);
        }
    }
    let split = splits::of_shard(&list.file.name);
    let archives = files.filter(|file| has_archive_suffix(&file.name));
    for file in
        archives.sorted_by_key(|file| splits::of_shard(&file.name) != split).take(SAMPLED_ARCHIVES)
    {
        let archive = match tree.reader.peek_archive(&file.path(), file.meta, PEEK) {
            Err(error) if error.kind() == ErrorKind::Data => continue,
            archive => archive?,
        };
        for member in archive.members.iter().filter(|member| is_audio(&member.name)) {
            if has_row(format!("{}/{}", tree.full_name(&file.name), member.name))? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
