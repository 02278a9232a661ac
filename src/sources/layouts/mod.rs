//! The ways in which corpora are laid out. Each is a [`Layout`] that finds its [`Shard`]s in a listing.

mod delimited;
pub mod derived;
mod folder;
mod json;
mod kaldi;
mod lhotse;
mod ljspeech;
mod manifest;
mod nemo;
mod parquet;
mod paths;
mod samples;
mod share;
mod table;
mod webdataset;

use std::collections::{HashMap, HashSet};
use std::hash::Hasher;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use twox_hash::XxHash3_128;

pub use self::parquet::Roles;
pub use self::paths::Paths;
pub use self::samples::{TEXT, audio_rank, file_name, has_tar_suffix};
pub use self::share::Share;
use super::Resolver;
use super::columns::Columns;
use super::pattern::{self, Listing};
use super::record::{AUDIO, Entry, Wanted};
use super::reference::AudioRef;
use crate::error::{Error, ErrorKind, Result};
use crate::storage::File;

pub type Entries = Box<dyn Iterator<Item = Result<Entry>> + Send>;

/// Recordings that share a `shard`: a tar, a Parquet file, a manifest or a folder.
pub trait Shard: Send + Sync {
    /// The value of the `shard` column.
    fn name(&self) -> &Arc<str>;

    /// The bytes of its audio, roughly, if the listing tells.
    fn bytes(&self) -> Option<u64>;

    /// Changes whenever any of its recordings may have, if the listing tells.
    fn stamp(&self) -> Option<u64>;

    /// Whether its recordings can each be read without the others, so that processes may share it.
    fn has_loose_files(&self) -> bool {
        false
    }

    /// If a recording only leaves it by being replaced: since when, as an id that sorts by time.
    fn withdraws_since(&self) -> Option<&str> {
        None
    }

    /// The most that it reads into memory at once, where that may be much.
    fn held_bytes(&self, _: &Resolver) -> u64 {
        0
    }

    /// Its fields, or `None` if it turns out to hold no recordings.
    fn columns(&self, resolver: &Resolver) -> Result<Option<Columns>>;

    /// Its recordings, each key once, in its own order. Fields that are not `wanted` may be left out.
    fn entries(&self, resolver: &Arc<Resolver>, wanted: &Wanted) -> Result<Entries>;
}

pub trait Layout: Send + Sync {
    /// What the `layout` option calls it.
    fn name(&self) -> &'static str;

    /// Takes the files that are in this layout out of `listing`.
    fn claim(
        &self,
        listing: &mut Listing,
        resolver: &Resolver,
        how: Choice,
    ) -> Result<Vec<Arc<dyn Shard>>>;
}

/// Why a layout is asked.
#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    /// It takes only what it recognises.
    Guessed,
    /// The user named it, so it takes files whatever they are called.
    Forced,
}

/// The layouts of this layer, in the order in which they get to claim files.
pub fn built_in() -> Vec<Arc<dyn Layout>> {
    vec![
        Arc::new(webdataset::WebDataset),
        Arc::new(parquet::Parquet),
        Arc::new(kaldi::Kaldi),
        Arc::new(table::CommonVoice),
        Arc::new(ljspeech::LjSpeech),
        Arc::new(table::AudioFolder),
        Arc::new(lhotse::Lhotse),
        Arc::new(nemo::Nemo),
        Arc::new(folder::Folder),
    ]
}

/// The shards that some input means.
#[derive(Clone)]
pub struct Corpus {
    /// Sorted by name, each with the name of its layout.
    shards: Vec<(&'static str, Arc<dyn Shard>)>,
}

impl Corpus {
    /// Shards that are all in one layout.
    pub fn of(shards: Vec<Arc<dyn Shard>>) -> Self {
        Self { shards: shards.into_iter().map(|shard| ("", shard)).collect() }
    }

    /// Finds the shards of `inputs`, in the layout called `forced` or else in any of `layouts`.
    pub fn find(
        inputs: &[String],
        layouts: &[Arc<dyn Layout>],
        forced: Option<&str>,
        resolver: &Resolver,
    ) -> Result<Self> {
        let chosen: Vec<_> = layouts
            .iter()
            .filter(|layout| forced.is_none_or(|name| name == layout.name()))
            .collect();
        if let Some(name) = forced.filter(|_| chosen.is_empty()) {
            let known = layouts.iter().map(|layout| layout.name()).sorted().join(", ");
            return Err(Error::invalid(format!("unknown layout '{name}'; there are {known}")));
        }
        let how = if forced.is_some() { Choice::Forced } else { Choice::Guessed };
        let (mut listings, mut shards) = (pattern::list(inputs)?, Vec::new());
        if listings
            .iter()
            .flat_map(|listing| &listing.files)
            .any(|file| audio_rank(&file.name).is_some())
        {
            listings.iter_mut().for_each(|listing| listing.in_manifests = Some(HashSet::new()));
        }
        for layout in chosen {
            let mut in_manifests = HashSet::new();
            for listing in &mut listings {
                shards.extend(
                    layout
                        .claim(listing, resolver, how)?
                        .into_iter()
                        .map(|shard| (layout.name(), shard)),
                );
                in_manifests.extend(listing.in_manifests.iter_mut().flat_map(HashSet::drain));
            }
            // A shell's `corpus/*` gives a manifest and the folder of its audio as separate inputs.
            if !in_manifests.is_empty() {
                listings.iter_mut().for_each(|listing| {
                    listing.files.retain(|file| !in_manifests.contains(&file.location.uri()))
                });
            }
        }
        shards.sort_by(|(_, a), (_, b)| a.name().cmp(b.name()));
        shards.dedup_by(|(_, a), (_, b)| a.name() == b.name());
        match shards.is_empty() {
            true => Err(Error::invalid(format!(
                "{}: no audio, shards or manifests found",
                inputs.join(", ")
            ))),
            false => Ok(Self { shards }),
        }
    }

    pub fn shards(&self) -> impl ExactSizeIterator<Item = &Arc<dyn Shard>> {
        self.shards.iter().map(|(_, shard)| shard)
    }

    /// The fields of each layout's first sound shard. Reading every shard could take hours.
    pub fn columns(&self, resolver: &Resolver) -> Result<Columns> {
        /// After this many damaged shards, the rest are unlikely to be better.
        const TRIES: usize = 8;
        let (mut columns, mut unreadable) = (None::<Columns>, None);
        let mut tries: HashMap<&str, usize> = HashMap::new();
        for (layout, shard) in &self.shards {
            let left = tries.entry(layout).or_insert(TRIES);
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
        // A manifest that cannot be read fails alone, unless it is all there is.
        columns.map_or_else(|| unreadable.map_or(Ok(Columns::default()), Err), Ok)
    }

    /// The schema of a table of these recordings, which has `audio` even if the first shards do not.
    pub fn recordings_schema(&self, resolver: &Resolver) -> Result<SchemaRef> {
        let mut columns = self.columns(resolver)?;
        columns.add(&AUDIO.into(), AudioRef::data_type());
        Ok(columns.into_schema())
    }
}

/// `entries`, with `~2`, `~3` and so on after a key that has been seen, so that no row is lost.
pub fn unique_keys(entries: Entries) -> Entries {
    let mut seen: HashMap<u128, u32> = HashMap::new();
    Box::new(entries.map_ok(move |mut entry| {
        while let count @ 2.. = *seen
            .entry(XxHash3_128::oneshot(entry.key.as_bytes()))
            .and_modify(|count| *count += 1)
            .or_insert(1)
        {
            entry.key = format!("{}~{count}", entry.key);
        }
        entry
    }))
}

/// `entries`, in which bad data ends with an entry that reports it.
fn up_to_damage(entries: Result<Entries>) -> Entries {
    let entries = entries.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))));
    Box::new(entries.take_while_inclusive(Result::is_ok).map(|entry| match entry {
        Err(error) if error.kind() == ErrorKind::Data => Ok(Entry::of_damage(error)),
        entry => entry,
    }))
}

/// A hash of the names, sizes and stamps of `files`.
fn stamp_of<'a>(files: impl IntoIterator<Item = &'a File>) -> u64 {
    let mut hasher = twox_hash::XxHash3_64::new();
    for file in files {
        hasher.write(file.name.as_bytes());
        hasher.write(&file.meta.size.to_le_bytes());
        hasher.write(&file.meta.stamp.to_le_bytes());
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn keys_become_unique_and_stay_as_a_table_grows(
            keys in prop::collection::vec("[ab](~[23]){0,2}", 1..20),
        ) {
            let made = |keys: &[String]| {
                let entries = keys.iter().map(|key| Ok(Entry { key: key.clone(), ..Entry::default() }));
                let entries = Box::new(entries.collect_vec().into_iter());
                unique_keys(entries).map(|entry| entry.unwrap().key).collect_vec()
            };
            let found = made(&keys);
            prop_assert!(found.iter().all_unique());
            prop_assert!(found.iter().zip_eq(&keys).all(|(found, key)| found.starts_with(key)));
            prop_assert!(found.starts_with(&made(&keys[..keys.len() / 2])));
        }
    }
}
