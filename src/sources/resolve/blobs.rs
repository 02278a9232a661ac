//! Audio that is in no file: bytes that a query has given to a function.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::{Error, ErrorKind, Result};
use crate::sources::reference::{AudioRef, Kind, Place};
use crate::storage::extent::Extent;
use crate::storage::pages::{Pager, Pages};

/// The blobs that references point to.
pub struct Blobs {
    pager: Arc<Pager>,
    by_uri: Mutex<HashMap<Arc<str>, Blob>>,
}

struct Blob {
    bytes: Arc<Pages>,
    users: usize,
}

impl Blobs {
    pub fn new(pager: Arc<Pager>) -> Arc<Self> {
        Arc::new(Self { pager, by_uri: Mutex::default() })
    }

    /// Keeps `bytes` for good, and gives a reference to them.
    pub fn insert(&self, bytes: &[u8]) -> Result<AudioRef> {
        let uri: Arc<str> = format!("blob:{:032x}", twox_hash::XxHash3_128::oneshot(bytes)).into();
        let mut blobs = self.by_uri.lock();
        let blob = match blobs.entry(Arc::clone(&uri)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(Blob { bytes: self.pager.store(bytes)?, users: 0 }),
        };
        blob.users += 1;
        let place =
            Place { uri, kind: Kind::Blob, member: None, offset: 0, size: blob.bytes.len() };
        AudioRef::new(place, &blob.bytes.extent())
    }

    /// Keeps `bytes` until the guard is dropped, and gives a reference to them.
    pub fn insert_guarded(self: &Arc<Self>, bytes: &[u8]) -> Result<(AudioRef, BlobGuard)> {
        let audio = self.insert(bytes)?;
        let guard = BlobGuard { blobs: Arc::clone(self), uri: Arc::clone(&audio.source.place.uri) };
        Ok((audio, guard))
    }

    pub fn open(&self, uri: &str) -> Result<Extent> {
        let gone = || {
            Error::new(ErrorKind::Missing, "its bytes were only in the memory of another process")
        };
        self.by_uri.lock().get(uri).map(|blob| blob.bytes.extent()).ok_or_else(gone)
    }
}

/// Keeps a blob's bytes until it is dropped.
pub struct BlobGuard {
    blobs: Arc<Blobs>,
    uri: Arc<str>,
}

impl Drop for BlobGuard {
    fn drop(&mut self) {
        if let Entry::Occupied(mut blob) = self.blobs.by_uri.lock().entry(Arc::clone(&self.uri)) {
            blob.get_mut().users -= 1;
            if blob.get().users == 0 {
                blob.remove();
            }
        }
    }
}
