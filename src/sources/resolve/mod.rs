//! From a reference to its bytes, its format and its samples.

mod blobs;
mod cells;
mod clip;
mod decode;
mod ffmpeg;
mod parquet;
mod pcm;
mod text;

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use self::blobs::Blobs;
pub use self::blobs::Loan;
pub use self::cells::audio_cells;
pub use self::clip::{Clip, Encoding};
use self::decode::ExcerptCosts;
pub use self::parquet::ParquetFile;
pub use self::pcm::Info;
use self::pcm::Pcm;
use super::pages::{Pager, Pages};
use super::reference::{AudioRef, Kind, Place, Source, Stretch};
use super::spool::{Coding, Spool};
use super::tar_index::TarIndex;
use crate::budget::Budget;
use crate::error::{About, Error, ErrorKind, Result};
use crate::files::checksum;
use crate::storage::Cache;
use crate::storage::extent::Extent;
use crate::storage::{Location, Meta, is_url};

/// What each of the caches may hold, in memory and on disk together.
const CACHE_BYTES: u64 = 8 << 30;
const REMEMBERED_FILES: u64 = 1 << 16;

const EXCERPT_BYTES: u64 = 64 << 20;

/// Some audio, and the stamp of its file, which tells of an edit that the fingerprint misses.
type PcmKey = (AudioRef, u64);

/// Reads what references point to, and keeps what would be dear to read again.
pub struct Resolver {
    /// Holds encoded bytes. Decoded ones have their own, so that neither takes all the memory.
    pager: Arc<Pager>,
    spool: Arc<Spool>,
    remote_files: Cache<Arc<str>, Meta>,
    cells: Cache<Place, Arc<Pages>>,
    blobs: Arc<Blobs>,
    repacked: Cache<(Arc<str>, u64), Arc<TarIndex>>,
    pcm_pager: Arc<Pager>,
    /// Bad audio is remembered too: each of its slices would otherwise try again.
    pcm: Cache<PcmKey, Result<Arc<Pcm>>>,
    /// `None` is a slice that is read from the whole.
    excerpts: Cache<PcmKey, Option<Arc<Pcm>>>,
    excerpt_costs: Cache<Arc<Source>, Arc<ExcerptCosts>>,
    infos: Cache<Arc<Source>, Info>,
    checksums: Cache<(Arc<Source>, u64), u32>,
    decodes: AtomicU64,
    budget: Budget,
    serves_others: AtomicBool,
}

impl Resolver {
    pub fn new(budget: Budget) -> Self {
        let memory = budget.caches();
        let pager = Pager::new(memory / 4);
        Self {
            spool: Spool::new(Arc::clone(&pager), CACHE_BYTES),
            pager,
            remote_files: Cache::new(REMEMBERED_FILES, |_| 1),
            cells: Cache::new(CACHE_BYTES, |cell| cell.weight()),
            blobs: Arc::default(),
            repacked: Cache::new(0, |_| 1),
            pcm_pager: Pager::new(memory - memory / 4),
            pcm: Cache::new(CACHE_BYTES, |pcm| pcm.as_ref().map_or(1 << 16, |pcm| pcm.weight())),
            excerpts: Cache::new(EXCERPT_BYTES, |pcm| {
                pcm.as_ref().map_or(1 << 12, |pcm| pcm.weight())
            }),
            excerpt_costs: Cache::new(REMEMBERED_FILES, |_| 1),
            infos: Cache::new(REMEMBERED_FILES, |_| 1),
            checksums: Cache::new(REMEMBERED_FILES, |_| 1),
            decodes: AtomicU64::new(0),
            budget,
            serves_others: AtomicBool::new(false),
        }
    }

    pub fn budget(&self) -> Budget {
        self.budget
    }

    /// From now on, paths come from processes that have other working directories.
    pub fn serve_others(&self) {
        self.serves_others.store(true, Ordering::Relaxed);
    }

    /// Refuses a `path` that would mean another file here than to whoever wrote it.
    pub fn check_path(&self, path: &str) -> Result<()> {
        let is_relative = !is_url(path) && std::path::Path::new(path).is_relative();
        match is_relative && self.serves_others.load(Ordering::Relaxed) {
            true => Err(Error::invalid("on a cluster, this path must be absolute").about(path)),
            false => Ok(()),
        }
    }

    /// How many times a source has been decoded.
    pub fn decodes(&self) -> u64 {
        self.decodes.load(Ordering::Relaxed)
    }

    /// The bytes of a file. `meta` saves a request, if a listing has just given it.
    pub fn open_file(&self, location: &Location, meta: Option<Meta>) -> Result<Extent> {
        match location.as_local() {
            Some(path) if path.is_dir() => Err(Error::data(format!("{location} is a folder"))),
            Some(path) => Extent::of_file(path),
            None => Ok(self.spool.open(location, self.meta(location, meta)?, Coding::Plain)),
        }
    }

    /// The bytes of a file, inflated if they are gzip, and the kind of reference that points into them.
    pub fn open_inflated(&self, location: &Location, meta: Meta) -> Result<(Extent, Kind)> {
        let bytes = self.open_file(location, Some(meta))?;
        let mut magic = Vec::new();
        bytes.slice(0, 6).read_to_end(&mut magic)?;
        match magic[..] {
            [0x1F, 0x8B, ..] => Ok((self.spool.open(location, meta, Coding::Gzip), Kind::Gzip)),
            [0x28, 0xB5, 0x2F, 0xFD, ..]
            | [0xFD, b'7', b'z', b'X', b'Z', 0]
            | [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41] => {
                Err(Error::data("compressed with zstd, xz or bzip2; unpack it, or use gzip"))
            }
            _ => Ok((bytes, Kind::Range)),
        }
    }

    /// Forgets what it knows of remote files, so that one that has been replaced is seen to be.
    pub fn refresh(&self) {
        self.remote_files.clear();
    }

    /// Changes whenever the file that holds `place` is written.
    pub fn stamp(&self, place: &Place) -> Result<u64> {
        match place.kind {
            Kind::Blob => Ok(0),
            _ => Ok(self.meta(&Location::parse(&place.uri)?, None)?.stamp),
        }
    }

    /// The CRC-32 of all the bytes of `source`, of which its fingerprint has only a sample.
    pub fn checksum(&self, source: &Arc<Source>) -> Result<u32> {
        let read = || Ok(checksum(self.open(source)?).about(&source.place)?.1);
        self.checksums.get_or_compute(&(Arc::clone(source), self.stamp(&source.place)?), read)
    }

    fn meta(&self, location: &Location, known: Option<Meta>) -> Result<Meta> {
        let stat = || {
            location
                .stat()?
                .ok_or_else(|| Error::new(ErrorKind::Missing, "no such file").about(location))
        };
        if location.as_local().is_some() {
            return stat();
        }
        let uri = location.uri().into();
        if let Some(meta) = known {
            self.remote_files.insert(&uri, meta);
        }
        self.remote_files.get_or_compute(&uri, stat)
    }

    /// A reference to the whole of an audio file.
    pub fn refer_to_file(&self, location: &Location, meta: Option<Meta>) -> Result<AudioRef> {
        // A file that is named and not there is a fault of whatever named it, such as a broken link.
        // One that has been seen has vanished, and may be back.
        let was_there = meta.is_some_and(|meta| meta != Meta::default());
        let bytes = self.open_file(location, meta).map_err(|error| match error.kind() {
            ErrorKind::Missing if !was_there => error.with_kind(ErrorKind::Data),
            _ => error,
        })?;
        refer(
            Place {
                uri: location.uri().into(),
                kind: Kind::File,
                member: None,
                offset: 0,
                size: bytes.len(),
            },
            &bytes,
        )
    }

    /// The encoded bytes of `source`, checked to be what they were when it was referred to.
    pub fn open(&self, source: &Source) -> Result<Extent> {
        let is_same = |bytes: &Extent| match bytes.fingerprint() {
            Err(error) if error.kind() == ErrorKind::Data => Ok(false),
            fingerprint => fingerprint.map(|fingerprint| fingerprint == source.fingerprint),
        };
        let bytes = self.open_place(&source.place)?;
        if is_same(&bytes)? {
            return Ok(bytes);
        }
        match self.find_repacked(&source.place)? {
            Some(bytes) if is_same(&bytes)? => Ok(bytes),
            _ => Err(Error::new(ErrorKind::Missing, "it has changed since it was first read")
                .about(&source.place)),
        }
    }

    fn open_place(&self, place: &Place) -> Result<Extent> {
        let location = || Location::parse(&place.uri);
        match place.kind {
            Kind::File => self.open_file(&location()?, None),
            Kind::Range => Ok(self.open_file(&location()?, None)?.slice(place.offset, place.size)),
            Kind::Gzip => {
                let location = location()?;
                Ok(self
                    .spool
                    .open(&location, self.meta(&location, None)?, Coding::Gzip)
                    .slice(place.offset, place.size))
            }
            Kind::Parquet => self.open_cell(place),
            Kind::Blob => self.blobs.open(&place.uri).about(place),
        }
    }

    /// Repacking a tar moves members that did not change, so those are looked for by name.
    fn find_repacked(&self, place: &Place) -> Result<Option<Extent>> {
        let Some(name) =
            place.member.as_ref().filter(|_| matches!(place.kind, Kind::Range | Kind::Gzip))
        else {
            return Ok(None);
        };
        let location = Location::parse(&place.uri)?;
        let meta = self.meta(&location, None)?;
        let read = || TarIndex::read(self, &location, meta).map(Arc::new).about(&location);
        let index = self.repacked.get_or_compute(&(Arc::clone(&place.uri), meta.stamp), read)?;
        Ok(index
            .members
            .iter()
            .find(|member| member.name == *name)
            .map(|member| index.member(member)))
    }
}

/// A reference to all of `bytes`, which are at `place`.
pub fn refer(place: Place, bytes: &Extent) -> Result<AudioRef> {
    let fingerprint = bytes.fingerprint().about(&place)?;
    Ok(AudioRef { source: Arc::new(Source { place, fingerprint }), stretch: Stretch::default() })
}

fn whole(pages: &Arc<Pages>) -> Extent {
    Extent::new(Arc::clone(pages) as _, 0, pages.len())
}
