//! Settles the layouts' claims, so that each file is read once and what is left over is known.
//!
//! Layouts are asked in order of precedence, and each is shown only the files that are still
//! unclaimed. Telling a file's kind may take a request to a store, which is wasted on one that
//! another layout has already won.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;

use super::claim::{Claim, Findings, Layout, Mode};
use super::samples::is_audio;
use super::shard::{Shard, up_to_damage};
use crate::error::Result;
use crate::sources::Resolver;
use crate::storage::names::folder_of;
use crate::storage::{FileId, Tree, TreeFile, TreePath};

/// The outcome of all claims to some trees.
pub struct Settlement {
    /// The shards that were granted, sorted by name, each with the name of its layout.
    pub shards: Vec<(&'static str, Arc<dyn Shard>)>,
    /// The trees, with only the files that no shard accounts for.
    pub unclaimed: Vec<Tree>,
}

/// Divides the files of `trees` among `layouts`, which are in order of precedence.
pub fn settle(
    mut trees: Vec<Tree>,
    layouts: &[&dyn Layout],
    mode: Mode,
    resolver: &Arc<Resolver>,
) -> Result<Settlement> {
    // Manifests need only be read now if they may name audio that would otherwise be read as loose files.
    let has_audio_files = trees.iter().flat_map(Tree::files).any(|file| is_audio(&file.name));
    let (mut shards, mut all_companions) = (Vec::new(), vec![Vec::new(); trees.len()]);
    for layout in layouts {
        let mut all_named = HashSet::new();
        for (tree, known_companions) in trees.iter_mut().zip(&mut all_companions) {
            let Findings { claims, companions, warnings } = layout.detect(tree, mode)?;
            known_companions.extend(companions);
            warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            let named =
                if has_audio_files { named_audio(&claims, resolver)? } else { HashSet::new() };
            cover_folders(tree, &claims, &named);
            all_named.extend(named);
            for Claim { shard, files, .. } in claims {
                tree.hide(files);
                shards.push((layout.name(), shard));
            }
        }
        // A shell's `corpus/*` gives a manifest and the folder of its audio as separate inputs.
        for tree in trees.iter_mut().filter(|_| !all_named.is_empty()) {
            tree.hide(
                tree.ids().filter(|&id| all_named.contains(&tree[id].path.uri())).collect_vec(),
            );
        }
    }
    trees.iter_mut().zip(all_companions).for_each(|(tree, companions)| tree.hide(companions));
    // Several links to one file give the same shard.
    shards.sort_by(|(_, a), (_, b)| a.name().cmp(b.name()));
    shards.dedup_by(|(_, a), (_, b)| a.name() == b.name());
    Ok(Settlement { shards, unclaimed: trees })
}

/// The URIs of the audio files that the shards of `claims` name.
fn named_audio(claims: &[Claim], resolver: &Arc<Resolver>) -> Result<HashSet<String>> {
    let entries = claims.iter().flat_map(|claim| up_to_damage(claim.shard.named_audio(resolver)));
    entries.filter_map_ok(|entry| entry.audio()?.file().map(TreePath::uri)).collect()
}

/// Hides the audio that the manifests among `claims` account for: the files whose URIs are `named`
/// and, with a warning, the others below the manifests' folders.
fn cover_folders(tree: &mut Tree, claims: &[Claim], named: &HashSet<String>) {
    let ids = claims.iter().filter(|claim| claim.covers_folder).flat_map(|claim| &claim.files);
    let manifests = ids.map(|&id| tree[id].name.clone()).sorted().collect_vec();
    if manifests.is_empty() {
        return;
    }
    let folders: HashSet<&str> = manifests.iter().map(|name| folder_of(name)).collect();
    let is_covered = |file: &TreeFile| {
        !tree.is_named(file) && folders.iter().any(|folder| file.name.starts_with(folder))
    };
    let (listed, unlisted): (Vec<FileId>, Vec<FileId>) = tree
        .ids()
        .filter(|&id| is_audio(&tree[id].name))
        .partition(|&id| named.contains(&tree[id].path.uri()));
    let left_out = unlisted.into_iter().filter(|&id| is_covered(&tree[id])).collect_vec();
    if !left_out.is_empty() {
        let (root, count, manifests) =
            (&tree.root, left_out.len(), manifests.iter().take(3).join(", "));
        tracing::warn!(
            "{root}: {count} audio files are not in {manifests}, and are not read; the layout 'folder' reads all"
        );
    }
    tree.hide(listed.into_iter().chain(left_out));
    // A manifest's companions are not audio just because a shell's `*` named them.
    tree.forget_naming(|file| folders.contains(folder_of(&file.name)) && !is_audio(&file.name));
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::audio::{Container, encode};
    use crate::budget::Budget;
    use crate::sources::layouts::BUILT_IN;
    use crate::sources::record::{AUDIO, Wanted, read_fitting};
    use crate::sources::reference::Kind;
    use crate::storage::{Depth, Location};

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    /// A tar of a corpus in four layouts. Each recording's samples are all equal to its level.
    fn corpus_tar() -> Vec<u8> {
        let flac = |level| encode(&[vec![level; 800]], 8000, 16, Container::Flac).unwrap();
        let nemo = br#"{"audio_filepath": "../audio/c.flac", "text": "three"}"#;
        let mut tar = tar::Builder::new(Vec::new());
        for (name, bytes) in [
            ("lj/wavs/a.flac", flac(0.5)),
            ("lj/metadata.csv", b"a.flac|one\n".into()),
            ("kaldi/data/train/wav.scp", b"b audio/b.flac\n".into()),
            ("kaldi/data/train/text", b"b two\n".into()),
            ("kaldi/audio/b.flac", flac(0.25)),
            ("nemo/lists/train.json.gz", gzip(nemo)),
            ("nemo/audio/c.flac", flac(0.125)),
            ("loose/d.flac", flac(0.0625)),
            ("loose/d.txt", b"four\n".into()),
            ("README", b"A corpus.\n".into()),
        ] {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            tar.append_data(&mut header, name, &bytes[..]).unwrap();
        }
        tar.into_inner().unwrap()
    }

    #[test]
    fn layouts_read_a_tree_that_is_inside_a_tar() {
        for (bytes, kind) in [(corpus_tar(), Kind::Range), (gzip(&corpus_tar()), Kind::Gzip)] {
            let mut file = tempfile::NamedTempFile::new().unwrap();
            file.write_all(&bytes).unwrap();
            let path = TreePath::Stored(Location::Local(file.path().into()));
            let resolver = Arc::new(Resolver::new(Budget(1 << 30)));
            let archive =
                resolver.files.open_archive(&path, path.stat().unwrap().unwrap()).unwrap();
            let root = TreePath::InArchive(archive, "".into());
            let files = root.list(Depth::Descendants).unwrap();
            let tree = Tree::new(root, files, true, |_| false, &resolver.files);
            let settled = settle(vec![tree], BUILT_IN, Mode::Automatic, &resolver).unwrap();

            // A resolver that has never seen the tree must find the audio by its references alone.
            let other = Resolver::new(Budget(1 << 30));
            let wanted = Wanted { columns: [AUDIO.into(), "text".into()].into(), all_but: None };
            let mut rows = Vec::new();
            for (layout, shard) in &settled.shards {
                let entries: Vec<_> =
                    shard.entries(&resolver, &wanted).unwrap().try_collect().unwrap();
                for record in
                    read_fitting(&entries, shard.name(), &wanted, &resolver, 1 << 20).unwrap()
                {
                    let (audio, text) =
                        (record.audio().unwrap(), record.get("text").unwrap().to_text());
                    let place = &audio.source.place;
                    assert_eq!((&*place.uri, place.kind), (&*path.uri(), kind));
                    let level =
                        other.samples(audio, 8000).unwrap().into_iter().all_equal_value().unwrap();
                    let (key, member) = (&record.key, place.member.as_ref().unwrap());
                    rows.push(format!("{layout} {key} {text} {member} {level}"));
                }
            }
            assert_eq!(
                rows,
                [
                    "folder loose/d four loose/d.flac 0.0625",
                    "kaldi b two kaldi/audio/b.flac 0.25",
                    "ljspeech a one lj/wavs/a.flac 0.5",
                    "nemo c three nemo/audio/c.flac 0.125",
                ]
            );
            assert_eq!(
                settled.unclaimed[0].files().map(|file| &file.name).collect_vec(),
                ["README"]
            );
        }
    }
}
