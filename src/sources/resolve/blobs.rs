//! Audio that is in no file: bytes that a query has given to a function.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Resolver, refer, whole};
use crate::error::{Error, ErrorKind, Result};
use crate::sources::pages::Pages;
use crate::sources::reference::{AudioRef, Kind, Place};
use crate::storage::extent::Extent;

/// By URI, each with the number of its users.
#[derive(Default)]
pub struct Blobs(Mutex<HashMap<Arc<str>, Held>>);

type Held = (Arc<Pages>, usize);

impl Blobs {
    pub fn open(&self, uri: &str) -> Result<Extent> {
        let gone = || {
            Error::new(ErrorKind::Missing, "its bytes were only in the memory of another process")
        };
        self.0.lock().get(uri).map(|(pages, _)| whole(pages)).ok_or_else(gone)
    }
}

/// Keeps a blob's bytes until it is dropped.
pub struct Loan {
    blobs: Arc<Blobs>,
    uri: Arc<str>,
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Entry::Occupied(mut blob) = self.blobs.0.lock().entry(Arc::clone(&self.uri)) {
            blob.get_mut().1 -= 1;
            if blob.get().1 == 0 {
                blob.remove();
            }
        }
    }
}

impl Resolver {
    /// A reference to `bytes`, which are kept for as long as this resolver lives.
    pub fn refer_to_blob(&self, bytes: &[u8]) -> Result<AudioRef> {
        let uri: Arc<str> = format!("blob:{:032x}", twox_hash::XxHash3_128::oneshot(bytes)).into();
        let mut blobs = self.blobs.0.lock();
        let (pages, users) = match blobs.entry(Arc::clone(&uri)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert((Arc::new(self.pager.store(bytes)?), 0)),
        };
        *users += 1;
        let bytes = whole(pages);
        refer(Place { uri, kind: Kind::Blob, member: None, offset: 0, size: bytes.len() }, &bytes)
    }

    /// A reference to `bytes` that is valid for as long as the loan is held.
    pub fn lend_blob(&self, bytes: &[u8]) -> Result<(AudioRef, Loan)> {
        let audio = self.refer_to_blob(bytes)?;
        let loan =
            Loan { blobs: Arc::clone(&self.blobs), uri: Arc::clone(&audio.source.place.uri) };
        Ok((audio, loan))
    }
}
