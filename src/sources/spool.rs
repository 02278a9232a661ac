//! Random access to what can only be streamed: gzip, and objects where each request is dear.
//!
//! A stream is read forward in blocks, and every block it passes is cached. So listing a shard and
//! then decoding its members reads it once, and a shard larger than the cache twice.

use std::io::{self, Read};
use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use parking_lot::Mutex;

use super::pages::{Pager, Pages};
use crate::error::{Error, ErrorKind, Result};
use crate::storage::Cache;
use crate::storage::extent::{Extent, ReadAt};
use crate::storage::{Location, Meta};

const BLOCK: u64 = 1 << 20;
/// Up to this many blocks ahead, reading on is cheaper than a new request.
const READ_THROUGH: u64 = 16;
const OPEN_STREAMS: u64 = 128;
const REMEMBERED_VERSIONS: u64 = 1 << 16;
/// Audio inflates two or three times, and text ten. Zeros inflate a thousand times.
const MAX_RATIO: u64 = 100;
/// Up to this size, a stream may inflate by any ratio.
const ANY_RATIO_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Coding {
    Plain,
    Gzip,
}

/// One version of one file, read one way.
#[derive(Clone, PartialEq, Eq, Hash)]
struct StreamId {
    uri: Arc<str>,
    size: u64,
    stamp: u64,
    coding: Coding,
}

struct Block {
    bytes: Pages,
    /// Why a gzip stream cannot be read past this block.
    damage: Option<String>,
}

struct Cursor {
    reader: Box<dyn Read + Send>,
    next_block: u64,
}

#[derive(Default)]
struct Progress {
    cursor: Option<Cursor>,
    /// The block at which the stream is known to end.
    last: Option<u64>,
}

pub struct Spool {
    pager: Arc<Pager>,
    blocks: Cache<(StreamId, u64), Arc<Block>>,
    streams: Cache<StreamId, Arc<Mutex<Progress>>>,
    /// The stamp of each stream's first reply. A listing's may be of another kind, as the Hub's is.
    versions: Cache<StreamId, u64>,
}

impl Spool {
    pub fn new(pager: Arc<Pager>, capacity: u64) -> Arc<Self> {
        let blocks = Cache::new(capacity, |block: &Arc<Block>| block.bytes.weight());
        let versions = Cache::new(REMEMBERED_VERSIONS, |_| 1);
        Arc::new(Self { pager, blocks, streams: Cache::new(OPEN_STREAMS, |_| 1), versions })
    }

    /// The bytes of the file at `location`, inflated if `coding` says so.
    pub fn open(self: &Arc<Self>, location: &Location, meta: Meta, coding: Coding) -> Extent {
        let id =
            StreamId { uri: location.uri().into(), size: meta.size, stamp: meta.stamp, coding };
        let len = if coding == Coding::Plain { meta.size } else { Extent::UNKNOWN_LEN };
        Extent::new(
            Arc::new(Spooled { spool: Arc::clone(self), location: location.clone(), id }),
            0,
            len,
        )
    }
}

struct Spooled {
    spool: Arc<Spool>,
    location: Location,
    id: StreamId,
}

impl ReadAt for Spooled {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let (number, block) = self.block(offset / BLOCK)?;
        match (block.bytes.read_at(offset - number * BLOCK, buffer)?, &block.damage) {
            (0, Some(damage)) => Err(Error::data(damage)),
            (len, _) => Ok(len),
        }
    }
}

impl Spooled {
    /// Block `wanted`, or the last one if the stream ends before it, with its number.
    fn block(&self, wanted: u64) -> Result<(u64, Arc<Block>)> {
        let cached = |number| Some((number, self.spool.blocks.get(&(self.id.clone(), number))?));
        if let Some(found) = cached(wanted) {
            return Ok(found);
        }
        let progress = self.spool.streams.get_or_compute(&self.id, || Ok(Arc::default()))?;
        let Progress { cursor, last } = &mut *progress.lock();
        let wanted = last.map_or(wanted, |last| wanted.min(last));
        if let Some(found) = cached(wanted) {
            return Ok(found);
        }
        let reach = if self.id.coding == Coding::Plain { READ_THROUGH } else { u64::MAX };
        let near = |cursor: &Cursor| {
            wanted.checked_sub(cursor.next_block).is_some_and(|ahead| ahead <= reach)
        };
        let found = match cursor.take().filter(near).map(|open| self.advance(open, wanted)) {
            Some(Ok(found)) => found,
            // A server may well have closed a connection that stood idle while a model worked.
            Some(Err(_)) | None => self.advance(self.start(wanted)?, wanted)?,
        };
        let (open, number, block) = found;
        if open.is_none() {
            *last = Some(number);
        }
        *cursor = open;
        Ok((number, block))
    }

    fn start(&self, wanted: u64) -> Result<Cursor> {
        Ok(match self.id.coding {
            Coding::Plain => Cursor { reader: self.read_from(wanted * BLOCK)?, next_block: wanted },
            Coding::Gzip => {
                let source = Source(self.read_from(0)?);
                Cursor { reader: Box::new(MultiGzDecoder::new(source)), next_block: 0 }
            }
        })
    }

    /// Blocks of two versions of a file must never be joined.
    fn read_from(&self, offset: u64) -> Result<Box<dyn Read + Send>> {
        let (reader, Meta { size, stamp, .. }) = self.location.read_from(offset)?;
        let first = self.spool.versions.get_or_compute(&self.id, || Ok(stamp))?;
        match first == stamp && [0, self.id.size].contains(&size) {
            true => Ok(reader),
            false => Err(Error::new(ErrorKind::Io, "it was replaced while it was read")
                .about(&self.location)),
        }
    }

    /// Reads up to block `wanted`. Gives the cursor back unless the stream ended.
    fn advance(
        &self,
        mut cursor: Cursor,
        wanted: u64,
    ) -> Result<(Option<Cursor>, u64, Arc<Block>)> {
        let mut bytes = Vec::new();
        loop {
            let number = cursor.next_block;
            cursor.next_block += 1;
            bytes.clear();
            let damage = match (&mut cursor.reader).take(BLOCK).read_to_end(&mut bytes) {
                Ok(_) => None,
                Err(error) if error.get_ref().is_some_and(|inner| inner.is::<Error>()) => {
                    return Err(Error::from(error).about(&self.location));
                }
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    Some("its gzip stream is cut off".into())
                }
                Err(error) => Some(format!("its gzip stream is damaged ({error})")),
            };
            let end = number * BLOCK + bytes.len() as u64;
            let damage = damage.or((end
                > ANY_RATIO_BYTES.max(self.id.size.saturating_mul(MAX_RATIO)))
            .then(|| format!("it inflates to more than the limit of {MAX_RATIO} times its size")));
            let short = (bytes.len() as u64) < BLOCK;
            if self.id.coding == Coding::Plain && short && end < self.id.size {
                return Err(
                    Error::new(ErrorKind::Io, "the reply was cut short").about(&self.location)
                );
            }
            let ended = short
                || damage.is_some()
                || (self.id.coding == Coding::Plain && end >= self.id.size);
            let block = Arc::new(Block { bytes: self.spool.pager.store(&bytes)?, damage });
            self.spool.blocks.insert(&(self.id.clone(), number), Arc::clone(&block));
            if ended || number == wanted {
                return Ok((Some(cursor).filter(|_| !ended), number, block));
            }
        }
    }
}

/// Marks the errors of what is under a gzip decoder, so they are not taken for damaged data.
struct Source(Box<dyn Read + Send>);

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| Error::from(error).into())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_gzip_stream_larger_than_the_cache_reads_in_any_order() {
        let bytes: Vec<u8> = (0..BLOCK * 7 + 5).map(|n| (n / 1000 % 251) as u8).collect();
        let mut encoder = flate2::write::GzEncoder::new(
            tempfile::NamedTempFile::new().unwrap(),
            Default::default(),
        );
        encoder.write_all(&bytes).unwrap();
        let file = encoder.finish().unwrap();
        let location = Location::Local(file.path().into());

        let meta = location.stat().unwrap().unwrap();
        let extent = Spool::new(Pager::new(0), BLOCK).open(&location, meta, Coding::Gzip);
        for offset in [BLOCK * 6 - 3, 17, BLOCK * 7, BLOCK * 2 - 1] {
            let expected = &bytes[offset as usize..bytes.len().min(offset as usize + 4000)];
            assert_eq!(extent.slice(offset, 4000).to_vec().unwrap(), expected);
        }
        assert!(extent.slice(BLOCK * 50, 10).to_vec().unwrap().is_empty());
    }
}
