//! What ties a correction to its sound, so that it never lands on a row that merely has the same key.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use itertools::{Itertools, izip};
use twox_hash::XxHash3_64;

use super::files::SRC_KEY;
use super::marker::Coverage;
use crate::error::{Error, Result};
use crate::secrets::redact;
use crate::sources::Resolver;
use crate::sources::record::{AUDIO, KEY, SHARD};
use crate::sources::reference::{AudioRef, Place};

/// The columns that together name a row.
pub const NAME: [&str; 3] = [SHARD, SRC_KEY, KEY];
const VERSION: &str = "_version";
const BY_KEY: &str = "_by_key";
const HAS_COPIES: &str = "_has_copies";
/// The columns in which a file of changes has its anchors. They come first.
pub const ANCHOR: [&str; 7] = [SHARD, SRC_KEY, KEY, AUDIO, VERSION, BY_KEY, HAS_COPIES];

/// A row's name, and the sound that it is about.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RowId {
    pub shard: String,
    pub src_key: String,
    pub key: String,
    pub audio: Option<AudioRef>,
}

/// The row that a change was made for.
pub struct Anchor {
    pub row: RowId,
    /// See [`RowId::version`].
    pub version: Option<String>,
    /// Whether the key must match too, since the row has no audio or shares it with others of its recording.
    pub by_key: bool,
    /// Whether other recordings have the same audio, so that after a move only its key tells it from them.
    pub has_copies: bool,
}

/// The columns [`NAME`] of `rows`, as text.
pub fn names(rows: &RecordBatch) -> Result<[StringArray; 3]> {
    let missing = || Error::invalid("rows to change need the columns shard, src_key and key");
    let [shards, recordings, keys] = NAME.map(|name| {
        let column = cast(rows.column_by_name(name).ok_or_else(missing)?, &DataType::Utf8)?;
        Ok::<_, Error>(column.as_string::<i32>().clone())
    });
    Ok([shards?, recordings?, keys?])
}

impl RowId {
    pub fn of(rows: &RecordBatch) -> Result<Vec<Self>> {
        let audio = rows.column_by_name(AUDIO).filter(|audio| AudioRef::is_type(audio.data_type()));
        let audio =
            audio.map_or(Ok(vec![None; rows.num_rows()]), |audio| AudioRef::from_array(audio))?;
        let [shards, recordings, keys] = names(rows)?;
        let rows =
            izip!(&shards, &recordings, &keys, audio).map(|(shard, src_key, key, audio)| Self {
                // Format 1 stored a shard's URL with its credentials.
                shard: redact(shard.unwrap_or_default()).into(),
                src_key: src_key.unwrap_or_default().into(),
                key: key.unwrap_or_default().into(),
                audio,
            });
        Ok(rows.collect())
    }

    /// A hash that is equal for all rows that an anchor on this one could hold for, given whether that `has_copies`.
    pub fn bucket(&self, has_copies: bool) -> u64 {
        let recording = if has_copies { self.src_key.as_bytes() } else { &[] };
        let hash = |seed, bytes| XxHash3_64::oneshot_with_seed(seed, bytes);
        let seed = hash(has_copies.into(), recording);
        match &self.audio {
            Some(AudioRef { source, stretch }) => {
                hash(seed ^ stretch.start.to_bits(), source.fingerprint.as_bytes())
            }
            None => hash(seed, self.key.as_bytes()),
        }
    }

    /// What else must stay the same, given the `coverage` of the row's recording in the job `job_id`.
    ///
    /// A fingerprint only samples a file, so that is the file's checksum. Nothing shows what a row without
    /// audio is about, so there it is everything that the row was made from.
    pub fn version(&self, job_id: &str, coverage: Option<Coverage>) -> Option<String> {
        let Coverage { crc32, fingerprint, sides, .. } = coverage?;
        match self.audio {
            Some(_) => crc32.map(|crc32| format!("{crc32:08x}")),
            None => {
                Some(format!("{job_id} {:x} {:x}", fingerprint.0, sides.map_or(0, |sides| sides.0)))
            }
        }
    }
}

impl Anchor {
    /// Whether a change that was made for this anchor belongs on `row`, which has that `version`.
    pub fn holds_for(&self, row: &RowId, version: Option<&str>, resolver: &Resolver) -> bool {
        let own = &self.row;
        let is_same_recording = (&own.shard, &own.src_key) == (&row.shard, &row.src_key);
        let is_same_sound = || match (&own.audio, &row.audio) {
            (None, None) => is_same_recording,
            (Some(then), Some(now)) => {
                let file =
                    |place: &Place| (Arc::clone(&place.uri), place.member.clone(), place.offset);
                let is_same_file = file(&then.source.place) == file(&now.source.place);
                // Under another name it is the same file in another input, or one that has moved. A copy is neither.
                let is_renamed = || match is_same_file {
                    true => own.shard != row.shard,
                    false => resolver.open(&then.source).is_err_and(|error| error.is_unreadable()),
                };
                (&then.source.fingerprint, then.stretch) == (&now.source.fingerprint, now.stretch)
                    && (is_same_recording || is_renamed())
            }
            _ => false,
        };
        (!self.by_key || own.key == row.key)
            && (!self.has_copies || own.src_key == row.src_key)
            && self.version.as_deref().zip(version).is_none_or(|(then, now)| then == now)
            && is_same_sound()
    }

    /// The anchors in a file of changes.
    pub fn from_columns(rows: &RecordBatch) -> Result<Vec<Self>> {
        let versions =
            rows.column_by_name(VERSION).and_then(|column| column.as_string_opt::<i32>());
        let flags = |name| rows.column_by_name(name).and_then(|column| column.as_boolean_opt());
        let (Some(versions), Some(by_key), Some(has_copies)) =
            (versions, flags(BY_KEY), flags(HAS_COPIES))
        else {
            return Err(Error::data("it has no anchors"));
        };
        let anchors = izip!(RowId::of(rows)?, versions, by_key.values(), has_copies.values());
        let anchors = anchors.map(|(row, version, by_key, has_copies)| Self {
            row,
            version: version.map(String::from),
            by_key,
            has_copies,
        });
        Ok(anchors.collect())
    }

    /// The columns [`ANCHOR`], with their names.
    pub fn to_columns(anchors: &[Self]) -> Vec<(String, ArrayRef)> {
        let texts = |text: fn(&Self) -> Option<&str>| -> ArrayRef {
            Arc::new(anchors.iter().map(text).collect::<StringArray>())
        };
        let flags = |flag: fn(&Self) -> bool| -> ArrayRef {
            Arc::new(BooleanArray::from(anchors.iter().map(flag).collect_vec()))
        };
        let columns = [
            texts(|anchor| Some(&anchor.row.shard)),
            texts(|anchor| Some(&anchor.row.src_key)),
            texts(|anchor| Some(&anchor.row.key)),
            AudioRef::to_array(anchors.iter().map(|anchor| anchor.row.audio.as_ref())),
            texts(|anchor| anchor.version.as_deref()),
            flags(|anchor| anchor.by_key),
            flags(|anchor| anchor.has_copies),
        ];
        ANCHOR.map(String::from).into_iter().zip(columns).collect()
    }
}
