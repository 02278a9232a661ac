//! Saving audio that exists only in memory, so that a job's references to it outlive the process.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, make_array};
use itertools::Itertools;

use super::paths::JOB_FOLDER;
use crate::error::Result;
use crate::sources::Resolver;
use crate::sources::reference::{AudioRef, Kind, Place, Source};
use crate::storage::Location;

/// `batch`, with each reference to a blob changed to one to its copy in `folder`.
pub fn save(batch: &RecordBatch, folder: &Location, resolver: &Resolver) -> Result<RecordBatch> {
    let columns =
        batch.columns().iter().map(|column| save_in(column, folder, resolver)).try_collect()?;
    Ok(RecordBatch::try_new(batch.schema(), columns)?)
}

fn save_in(array: &ArrayRef, folder: &Location, resolver: &Resolver) -> Result<ArrayRef> {
    if !AudioRef::is_within(array.data_type()) {
        return Ok(Arc::clone(array));
    }
    if *array.data_type() != AudioRef::data_type() {
        let data = array.to_data();
        let children = data.child_data().iter().map(|child| {
            save_in(&make_array(child.clone()), folder, resolver).map(|child| child.to_data())
        });
        let children = children.try_collect()?;
        return Ok(make_array(data.into_builder().child_data(children).build()?));
    }
    let mut audios = AudioRef::from_array(array)?;
    for audio in audios.iter_mut().flatten().filter(|audio| audio.source.place.kind == Kind::Blob) {
        let Source { place, fingerprint } = Source::clone(&audio.source);
        // A blob's name is the hash of its bytes, so a copy that exists is already right.
        let copy = folder
            .join(&format!("{JOB_FOLDER}/blobs/{}", place.uri.trim_start_matches("blob:")))?;
        if copy.stat()?.is_none() {
            copy.create(&resolver.open(&audio.source)?.to_vec()?)?;
        }
        audio.source = Arc::new(Source {
            place: Place { uri: copy.canonical()?.uri().into(), kind: Kind::File, ..place },
            fingerprint,
        });
    }
    Ok(AudioRef::to_array(audios.iter().map(Option::as_ref)))
}
