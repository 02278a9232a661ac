//! WebDataset: tar files in which the members that share a key are one sample.

use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;

use super::samples::{self, Sample, audio_rank, columns_of, has_tar_suffix};
use super::{Choice, Entries, Layout, Shard, stamp_of};
use crate::error::{Error, ErrorKind, Result};
use crate::sources::Resolver;
use crate::sources::columns::Columns;
use crate::sources::pattern::Listing;
use crate::sources::record::{Cell, Entry, Unread, Wanted};
use crate::sources::reference::{Place, Stretch};
use crate::sources::tar_index::TarIndex;
use crate::storage::{File, Location, display_uri};

const MAX_MEMBER_BYTES: u64 = 64 << 30;

pub struct WebDataset;

impl Layout for WebDataset {
    fn name(&self) -> &'static str {
        "webdataset"
    }

    fn claim(
        &self,
        listing: &mut Listing,
        resolver: &Resolver,
        how: Choice,
    ) -> Result<Vec<Arc<dyn Shard>>> {
        let mut shards: Vec<Arc<dyn Shard>> = Vec::new();
        for file in std::mem::take(&mut listing.files) {
            let is_named = listing.named.contains(&file.name);
            if has_tar_suffix(&file.name)
                || (is_named && (how == Choice::Forced || looks_like_tar(&file, resolver)?))
            {
                let may_be_derived = how == Choice::Guessed && file.name.ends_with(".tar.gz");
                shards.push(Arc::new(Tar::new(file, may_be_derived)?));
            } else {
                listing.files.push(file);
            }
        }
        Ok(shards)
    }
}

fn looks_like_tar(file: &File, resolver: &Resolver) -> Result<bool> {
    if audio_rank(&file.name).is_some() {
        return Ok(false);
    }
    match resolver
        .open_inflated(&file.location, file.meta)
        .and_then(|(bytes, _)| bytes.slice(257, 5).to_vec())
    {
        Err(error) if error.kind() == ErrorKind::Data => Ok(false),
        magic => Ok(magic? == b"ustar"),
    }
}

pub struct Tar {
    name: Arc<str>,
    file: File,
    /// Derived shards lie among the audio shards. If this has no audio it is one, and has no samples.
    may_be_derived: bool,
    /// What was read for the schema, kept for the scan that follows.
    sampled: Mutex<Option<Arc<TarIndex>>>,
}

impl Tar {
    pub fn new(mut file: File, may_be_derived: bool) -> Result<Self> {
        file.location = file.location.canonical_if_there()?;
        file.name = file.location.name();
        Ok(Self {
            name: file.location.uri().into(),
            file,
            may_be_derived,
            sampled: Mutex::new(None),
        })
    }

    pub fn location(&self) -> &Location {
        &self.file.location
    }

    fn index(&self, resolver: &Resolver) -> Result<Arc<TarIndex>> {
        let sampled = self.sampled.lock().take();
        sampled.map_or_else(
            || TarIndex::read(resolver, &self.file.location, self.file.meta).map(Arc::new),
            Ok,
        )
    }

    fn is_skipped(&self, index: &TarIndex) -> bool {
        self.may_be_derived
            && !index.members.iter().any(|member| audio_rank(&member.name).is_some())
    }

    fn samples(&self, index: Arc<TarIndex>) -> impl Iterator<Item = Entry> + use<> {
        let names: Vec<&str> = index.members.iter().map(|member| member.name.as_str()).collect();
        let samples = if self.is_skipped(&index) { Vec::new() } else { samples::group(&names) };
        // Damage that no sample reports is the shard's.
        let has_last = |sample: &Sample| sample.files.iter().any(|&(_, at)| at + 1 == names.len());
        let damage = index
            .damage
            .as_ref()
            .filter(|damage| !(damage.in_last_member && samples.iter().any(has_last)));
        let damage = damage.map(|damage| {
            Entry::of_damage(Error::data(&damage.why).about(display_uri(&self.name)))
        });
        let uri = Arc::clone(&self.name);
        samples.into_iter().map(move |sample| entry(sample, &index, &uri)).chain(damage)
    }
}

fn entry(sample: Sample, index: &TarIndex, uri: &Arc<str>) -> Entry {
    let mut entry = Entry { key: sample.key, ..Entry::default() };
    let repeated: Vec<_> =
        sample.files.iter().map(|(field, _)| Arc::clone(field)).duplicates().collect();
    for (field, at) in sample.files {
        let member = &index.members[at];
        let place = Place {
            uri: Arc::clone(uri),
            kind: index.kind,
            member: Some(member.name.clone()),
            offset: member.offset,
            size: member.size,
        };
        let cut = index
            .damage
            .as_ref()
            .filter(|damage| damage.in_last_member && at + 1 == index.members.len());
        if member.size > MAX_MEMBER_BYTES {
            let why =
                format!("larger than the limit of {} GiB for a member", MAX_MEMBER_BYTES >> 30);
            entry.error = Some(Error::data(why).about(&place));
        } else if let Some(damage) = cut {
            entry.error = Some(Error::data(&damage.why).about(&place));
        } else if repeated.contains(&field) {
            entry.error =
                Some(Error::data("the shard has more than one member of this name").about(&place));
        } else if audio_rank(&member.name).is_some() {
            entry.cells.push((
                field,
                Cell::Audio(Unread::Member(place, index.member(member)), Stretch::default()),
            ));
        } else {
            entry.cells.push((
                field,
                Cell::Side(
                    Unread::Member(place, index.member(member)),
                    member.name.to_lowercase().into(),
                ),
            ));
        }
    }
    entry
}

impl Shard for Tar {
    fn name(&self) -> &Arc<str> {
        &self.name
    }

    fn bytes(&self) -> Option<u64> {
        Some(self.file.meta.size)
    }

    fn stamp(&self) -> Option<u64> {
        Some(stamp_of([&self.file]))
    }

    fn columns(&self, resolver: &Resolver) -> Result<Option<Columns>> {
        let index = match self.index(resolver) {
            Err(error) if error.kind() == ErrorKind::Data => return Ok(None),
            index => index?,
        };
        if index.members.is_empty() || self.is_skipped(&index) {
            return Ok(None);
        }
        *self.sampled.lock() = Some(Arc::clone(&index));
        let may_lack_some = index.damage.is_some();
        let mut columns = columns_of(self.samples(index), resolver)?;
        columns.may_lack_some = may_lack_some;
        Ok(Some(columns))
    }

    fn entries(&self, resolver: &Arc<Resolver>, _: &Wanted) -> Result<Entries> {
        match self.index(resolver) {
            Err(error) if error.kind() == ErrorKind::Data => Ok(Box::new(std::iter::once(Ok(
                Entry::of_damage(error.about(&self.file.location)),
            )))),
            index => Ok(Box::new(self.samples(index?).map(Ok))),
        }
    }
}
