//! Settles the layouts' claims, so that each file is read once and what is left over is known.
//!
//! Layouts are asked in order of precedence, and each is shown only the files that are still
//! unclaimed. Telling a file's kind may take a request to a store, which is wasted on one that
//! another layout has already won.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use twox_hash::XxHash3_64;

use super::claim::{Claim, Context, Findings, Layout};
use super::find_lists;
use super::samples::is_audio;
use super::shard::{Explanation, Shard, up_to_damage};
use super::transcripts::List;
use super::unread::{FileNames, Unread};
use crate::error::{ErrorKind, Result};
use crate::sources::Resolver;
use crate::sources::columns::Columns;
use crate::storage::names::{ancestors, folder_of};
use crate::storage::{FileId, Tree, TreeFile, TreePath, display_uri};

/// A shard, with the layout that claimed it if one did.
type FoundShard = (Option<&'static dyn Layout>, Arc<dyn Shard>);

/// The outcome of all claims to some trees.
#[derive(Clone, Default)]
pub struct Settlement {
    /// The shards that were granted, sorted by name, each with its layout if it was found by one.
    pub shards: Vec<FoundShard>,
    pub unread: Unread,
}

/// Divides the files of `trees` among `layouts`, which are in order of precedence.
pub fn settle(
    mut trees: Vec<Tree>,
    layouts: &[&'static dyn Layout],
    mut context: Context,
) -> Result<Settlement> {
    let resolver = Arc::clone(&context.resolver);
    let takes_lists = layouts.iter().any(|layout| layout.reads_loose_audio());
    let mut more_trees = Vec::new();
    for tree in trees.iter_mut().filter(|_| takes_lists) {
        let lists = find_lists::of_known_corpora(tree, &mut more_trees)?;
        take_lists(lists, tree, &mut context);
    }
    trees.extend(more_trees);

    // Manifests need only be read now if they may name audio that would otherwise be read as loose files.
    let has_audio_files = trees.iter().flat_map(Tree::files).any(|file| is_audio(&file.name));
    let (mut shards, mut all_companions) = (Vec::new(), vec![Vec::new(); trees.len()]);
    for &layout in layouts {
        let mut all_named = HashSet::new();
        for (tree, known_companions) in trees.iter_mut().zip(&mut all_companions) {
            let Findings { claims, mut lists, companions, copies, warnings } =
                layout.detect(tree, &context)?;
            known_companions.extend(companions);
            tree.hide(copies);
            warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            let mut granted = Vec::new();
            for claim in claims {
                match takes_lists
                    .then(|| find_lists::of_misplaced(&claim, tree, &resolver))
                    .transpose()?
                    .flatten()
                {
                    Some(list) => lists.push(list),
                    None => granted.push(claim),
                }
            }
            take_lists(lists, tree, &mut context);
            let named =
                if has_audio_files { named_audio(&granted, &resolver)? } else { HashSet::new() };
            cover_folders(tree, &granted, &named);
            all_named.extend(named);
            for Claim { shard, files, .. } in granted {
                tree.hide(files);
                shards.push((Some(layout), shard));
            }
        }
        // A shell's `corpus/*` gives a manifest and the folder of its audio as separate inputs.
        for tree in trees.iter_mut().filter(|_| !all_named.is_empty()) {
            tree.hide(
                tree.ids()
                    .filter(|&id| all_named.contains(&hash_of(&tree[id].path())))
                    .collect_vec(),
            );
        }
    }
    trees.iter_mut().zip(all_companions).for_each(|(tree, companions)| tree.hide(companions));
    // Several links to one file give the same shard.
    shards.sort_by(|(_, a), (_, b)| a.name().cmp(b.name()));
    shards.dedup_by(|(_, a), (_, b)| a.name() == b.name());
    Ok(Settlement { shards, unread: Unread::of(&trees) })
}

fn take_lists(lists: Vec<(FileId, List)>, tree: &mut Tree, context: &mut Context) {
    for (id, list) in lists {
        tree.hide([id]);
        Arc::make_mut(&mut context.lists).add(list);
    }
}

fn hash_of(path: &TreePath) -> u64 {
    XxHash3_64::oneshot(path.uri().as_bytes())
}

/// Hashes of the audio files that the shards of `claims` name.
fn named_audio(claims: &[Claim], resolver: &Arc<Resolver>) -> Result<HashSet<u64>> {
    let entries = claims.iter().flat_map(|claim| up_to_damage(claim.shard.named_audio(resolver)));
    // A glance has listed too few files for the rest of the rows to matter.
    let most = if resolver.files.is_glancing() && resolver.files.has_left_out() {
        20_000
    } else {
        usize::MAX
    };
    entries.take(most).filter_map_ok(|entry| entry.audio()?.file().map(hash_of)).collect()
}

/// Hides the audio that the manifests among `claims` account for: the files that are `named`
/// and, with a warning, the others below the manifests' folders.
fn cover_folders(tree: &mut Tree, claims: &[Claim], named: &HashSet<u64>) {
    // An archive is its recordings, so a manifest in it that names none of them leaves them alone.
    let speaks = |claim: &&Claim| {
        claim.covers_folder && !(tree.root.as_archive().is_some() && named.is_empty())
    };
    let manifests = claims.iter().filter(speaks).flat_map(|claim| &claim.files);
    let manifests = manifests.map(|&id| Arc::clone(&tree[id].name)).sorted().collect_vec();
    if manifests.is_empty() {
        return;
    }
    let folders: HashSet<&str> =
        manifests.iter().map(|name| folder_of(name).trim_end_matches('/')).collect();
    let is_covered = |file: &TreeFile| {
        !tree.is_named(file)
            && ancestors(&file.name).chain([""]).any(|folder| folders.contains(folder))
    };
    let (listed, unlisted): (Vec<FileId>, Vec<FileId>) = tree
        .ids()
        .filter(|&id| is_audio(&tree[id].name))
        .partition(|&id| named.contains(&hash_of(&tree[id].path())));
    let left_out = unlisted.into_iter().filter(|&id| is_covered(&tree[id])).collect_vec();
    if !left_out.is_empty() && !tree.reader.has_left_out() {
        let files: FileNames = left_out.iter().map(|&id| &*tree[id].name).collect();
        let (root, count, manifests) =
            (&tree.root, files.count, manifests.iter().take(3).join(", "));
        tracing::warn!(
            "{root}: {count} audio files are not in {manifests}, and are not read: {files}; the layout 'folder' reads all"
        );
    }
    tree.hide(listed.into_iter().chain(left_out));
    // A manifest's companions are not audio just because a shell's `*` named them.
    tree.forget_naming(|file| {
        folders.contains(folder_of(&file.name).trim_end_matches('/')) && !is_audio(&file.name)
    });
}

impl Settlement {
    /// The fields of each layout's first sound shard, or `None` if no shard has recordings. Reading every shard could take hours.
    ///
    /// Manifests and zips are quick to open, so the first in each of a few folders counts too.
    pub fn columns(&self, resolver: &Resolver) -> Result<Option<Columns>> {
        /// After this many damaged shards, the rest are unlikely to be better.
        const TRIES: usize = 8;
        let (mut columns, mut unreadable) = (None::<Columns>, None);
        const FOLDERS: usize = 16;
        let mut tries = HashMap::new();
        for (layout, shard) in &self.shards {
            let folder = shard.has_loose_files().then(|| folder_of(shard.name()));
            let mut group = (layout.map(Layout::name), folder);
            if tries.len() >= FOLDERS && !tries.contains_key(&group) {
                group.1 = None;
            }
            let left = tries.entry(group).or_insert(TRIES);
            if *left == 0 {
                continue;
            }
            match shard.columns(resolver) {
                Ok(None) => {}
                Ok(Some(found)) => {
                    *left = if found.may_lack_some { *left - 1 } else { 0 };
                    columns.get_or_insert_default().extend(found);
                }
                Err(error) if error.kind() == ErrorKind::Data => {
                    unreadable = unreadable.or(Some(error))
                }
                Err(error) => return Err(error),
            }
        }
        // A shard that cannot be read fails alone, unless it is all there is.
        columns.map_or_else(|| unreadable.map_or(Ok(None), Err), |columns| Ok(Some(columns)))
    }

    /// Which layouts were found and why, with what there is to say about the first shard of each.
    pub fn explain(&self, resolver: &Resolver) -> Result<Explanation> {
        let mut explanation = Explanation { notes: Vec::new(), ignored: self.unread.all.clone() };
        let layouts =
            self.shards.iter().filter_map(|(layout, _)| *layout).unique_by(|layout| layout.name());
        for layout in layouts {
            let its = self
                .shards
                .iter()
                .filter(|(other, _)| other.map(Layout::name) == Some(layout.name()));
            let mut its = its.map(|(_, shard)| shard);
            let Some(first) = its.next() else { continue };
            let name = display_uri(first.name());
            let name = name.trim_end_matches(": ");
            let more = match its.count() {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            explanation.notes.push(format!(
                "{}, because {}: {name}{more}",
                layout.name(),
                layout.reason()
            ));
            let inner = match first.explain(resolver) {
                Err(error) if error.kind() == ErrorKind::Data => {
                    Explanation::from_iter([error.to_string()])
                }
                inner => inner?,
            };
            explanation.notes.extend(inner.notes.into_iter().map(|note| format!("  {note}")));
            explanation
                .ignored
                .append(&inner.ignored, &format!("{}: ", name.rsplit('/').next().unwrap_or(name)));
        }
        Ok(explanation)
    }
}
