//! A recording on its way from a layout to a table: first where its parts are, then their values.

use std::collections::HashSet;
use std::hash::Hasher;
use std::io::Read;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::npy;
use super::reference::{AudioRef, Kind, Place, Stretch};
use super::resolve::{Resolver, refer};
use crate::error::{About, Error, ErrorKind, Result};
use crate::storage::extent::Extent;
use crate::storage::{Location, Meta, concurrently, is_url, keyring};

/// This many recordings in a store are read at once, to hide its latency.
const REMOTE_READS: usize = 64;

/// The value of one field.
#[derive(Clone, Debug)]
pub enum Value {
    Text(String),
    Int(i64),
    Float(f64),
    Bool(bool),
    Bytes(Vec<u8>),
    Audio(AudioRef),
    /// An array of one row.
    Arrow(ArrayRef),
}

impl Value {
    pub fn data_type(&self) -> DataType {
        match self {
            Self::Text(_) => DataType::Utf8,
            Self::Int(_) => DataType::Int64,
            Self::Float(_) => DataType::Float64,
            Self::Bool(_) => DataType::Boolean,
            Self::Bytes(_) => DataType::Binary,
            Self::Audio(_) => AudioRef::data_type(),
            Self::Arrow(array) => array.data_type().clone(),
        }
    }

    /// A text that is a URL loses its credentials. They are still used to fetch it.
    pub fn without_secrets(self) -> Self {
        match self {
            Self::Text(text) if is_url(&text) => Self::Text(keyring::remember(&text)),
            other => other,
        }
    }

    /// Bytes are in Base64.
    pub fn to_text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Int(number) => number.to_string(),
            Self::Float(number) => number.to_string(),
            Self::Bool(flag) => flag.to_string(),
            Self::Bytes(bytes) => BASE64_STANDARD.encode(bytes),
            Self::Audio(audio) => audio.source.place.to_string(),
            Self::Arrow(array) => {
                arrow::util::display::array_value_to_string(array, 0).unwrap_or_default()
            }
        }
    }

    /// By WebDataset's rule, the last suffix of `field` gives the type of `bytes`. The value may take `room` bytes.
    fn of_file(field: &str, bytes: Vec<u8>, room: usize) -> Result<Self> {
        if let Some(inner) = field.strip_suffix(".gz") {
            let (decoder, mut inflated) =
                (flate2::read::MultiGzDecoder::new(&bytes[..]), Vec::new());
            decoder.take(room as u64 + 1).read_to_end(&mut inflated).map_err(Error::data)?;
            check_size(inflated.len() as u64, room)?;
            return Self::of_file(inner, inflated, room);
        }
        match type_of_field(field) {
            None => npy::parse(&bytes, room).map(Self::Arrow),
            Some(DataType::Binary) => Ok(Self::Bytes(bytes)),
            Some(data_type) => {
                let text = decode_text(bytes)?.trim_end_matches('\n').to_owned();
                let number = text.trim().parse().ok().filter(|_| data_type == DataType::Int64);
                Ok(number.map_or(Self::Text(text), Self::Int))
            }
        }
    }
}

/// The type of a field that is a file, or `None` for an array, whose type is in its header.
pub fn type_of_field(field: &str) -> Option<DataType> {
    match field.trim_end_matches(".gz").rsplit('.').next().unwrap_or(field) {
        "txt" | "text" | "transcript" | "lab" | "json" | "jsn" => Some(DataType::Utf8),
        "cls" | "cls2" | "class" | "count" | "index" | "inx" | "id" => Some(DataType::Int64),
        "npy" => None,
        _ => Some(DataType::Binary),
    }
}

/// UTF-8, or what a byte order mark says, with every kind of line end as `\n`.
pub fn decode_text(bytes: Vec<u8>) -> Result<String> {
    // A large manifest is not copied, unless it must be changed.
    let bytes = match String::from_utf8(bytes) {
        Ok(text) if !text.contains(['\0', '\r']) && !text.starts_with('\u{FEFF}') => {
            return Ok(text);
        }
        other => other.map_or_else(|error| error.into_bytes(), String::into_bytes),
    };
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        return Err(Error::data(
            "not UTF-8 text, nor UTF-16 with a byte order mark; save it as UTF-8",
        ));
    }
    Ok(if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n")
    } else {
        text.into()
    })
}

fn check_size(bytes: u64, room: usize) -> Result<()> {
    match bytes > room as u64 {
        true => Err(Error::data(format!(
            "larger than the limit of {} MiB for a side field, which is a sixteenth of --memory, up to 256 MiB",
            room >> 20
        ))),
        false => Ok(()),
    }
}

/// A file that has not been read yet.
#[derive(Clone)]
pub enum Unread {
    File(Location, Option<Meta>),
    Member(Place, Extent),
}

/// A field, before it is read. Nothing is read that a query does not use.
#[derive(Clone)]
pub enum Cell {
    Null,
    Ready(Value),
    Audio(Unread, Stretch),
    /// Audio by the path that a manifest gives, until the folder that it starts at is known.
    Path(String, Stretch),
    /// A file whose suffix is given.
    Side(Unread, Arc<str>),
    /// Reading it is an error.
    Broken(Error),
}

impl Cell {
    pub fn read(self, resolver: &Resolver) -> Result<Option<Value>> {
        match self {
            Self::Null => Ok(None),
            Self::Ready(value) => Ok(Some(value)),
            Self::Broken(error) => Err(error),
            Self::Path(path, _) => Err(Error::internal(format!("{path} was never looked for"))),
            Self::Audio(unread, stretch) => {
                let whole = match unread {
                    Unread::File(location, meta) => resolver.refer_to_file(&location, meta)?,
                    Unread::Member(place, bytes) => refer(place, &bytes)?,
                };
                Ok(Some(Value::Audio(AudioRef { stretch, ..whole })))
            }
            Self::Side(unread, suffix) => {
                let (bytes, name) = match unread {
                    Unread::File(location, meta) => {
                        (resolver.open_file(&location, meta)?, location.to_string())
                    }
                    Unread::Member(place, bytes) => (bytes, place.to_string()),
                };
                let room = resolver.budget().field();
                check_size(bytes.len(), room)
                    .and_then(|()| bytes.to_vec())
                    .and_then(|bytes| Value::of_file(&suffix, bytes, room))
                    .map(Some)
                    .about(name)
            }
        }
    }
}

/// The name of the main audio field.
pub const AUDIO: &str = "audio";

/// A recording as a layout finds it.
#[derive(Clone, Default)]
pub struct Entry {
    pub key: String,
    pub cells: Vec<(Arc<str>, Cell)>,
    /// Changes whenever any of its files is written, where a listing can tell.
    pub stamp: Option<u64>,
    /// What is wrong with it, whichever fields are read.
    pub error: Option<Error>,
}

/// The fields that a query uses.
#[derive(Clone, Default)]
pub struct Wanted {
    pub columns: HashSet<String>,
    /// If `other_fields` is used: the columns that it does not cover.
    pub all_but: Option<HashSet<String>>,
}

impl Wanted {
    pub fn has(&self, field: &str) -> bool {
        self.columns.contains(field)
            || self.all_but.as_ref().is_some_and(|columns| !columns.contains(field))
    }
}

impl Entry {
    /// The entry that stands for damage to a shard that is not in any one recording.
    pub fn of_damage(error: Error) -> Self {
        Self { error: Some(error), ..Self::default() }
    }

    pub fn is_damage(&self) -> bool {
        self.key.is_empty() && self.error.is_some()
    }

    /// Whether it stands for damage or for a manifest's bad line, and so for no recording.
    pub fn is_placeholder(key: &str) -> bool {
        key.is_empty() || key.strip_prefix("line ").is_some_and(|n| n.parse::<u64>().is_ok())
    }

    /// The size of the files of its `wanted` side fields, as far as that is known without reading.
    pub fn side_bytes(&self, wanted: &Wanted) -> u64 {
        let bytes = |(_, cell): &(_, Cell)| match cell {
            Cell::Side(Unread::File(_, meta), _) => meta.map_or(0, |meta| meta.size),
            Cell::Side(Unread::Member(place, _), _) => place.size,
            _ => 0,
        };
        self.cells.iter().filter(|(name, _)| wanted.has(name)).map(bytes).sum()
    }

    /// The size of its audio file, if that is known without reading.
    pub fn audio_bytes(&self) -> Option<u64> {
        self.cells.iter().find(|(name, _)| **name == *AUDIO).and_then(|(_, cell)| match cell {
            Cell::Audio(Unread::File(_, meta), _) => meta.map(|meta| meta.size),
            Cell::Audio(Unread::Member(place, _), _) => Some(place.size),
            Cell::Ready(Value::Audio(audio)) => Some(audio.source.place.size),
            _ => None,
        })
    }

    /// Whether its audio is in a file that may change without its shard's doing so.
    pub fn points_outside(&self) -> bool {
        let is_file = |(_, cell): &(_, Cell)| {
            matches!(cell, Cell::Audio(Unread::File(..), _) | Cell::Broken(_))
        };
        self.stamp.is_none() && self.cells.iter().any(is_file)
    }

    /// Whether it names audio that is not there.
    pub fn lacks_audio(&self) -> bool {
        self.cells.iter().any(|(name, cell)| **name == *AUDIO && matches!(cell, Cell::Broken(_)))
    }

    /// A name for the file that its audio is in, if it is a file of its own or a reference.
    pub fn audio_file(&self) -> Option<String> {
        self.cells.iter().find(|(name, _)| **name == *AUDIO).and_then(|(_, cell)| match cell {
            Cell::Audio(Unread::File(location, _), _) => Some(location.uri()),
            Cell::Ready(Value::Audio(audio)) => Some(audio.source.place.to_string()),
            _ => None,
        })
    }

    /// Reads the `wanted` fields. Bad data becomes the record's error; only a passing fault is returned.
    fn read(&self, shard: &Arc<str>, wanted: &Wanted, resolver: &Resolver) -> Result<Record> {
        let mut record = Record {
            shard: Arc::clone(shard),
            key: self.key.clone(),
            values: Vec::new(),
            error: self.error.clone(),
        };
        for (name, cell) in self.cells.iter().filter(|(name, _)| wanted.has(name)) {
            match cell.clone().read(resolver) {
                Ok(value) => record.values.extend(value.map(|value| (Arc::clone(name), value))),
                Err(error) if error.kind() == ErrorKind::Data => {
                    record.error = record.error.or(Some(error))
                }
                Err(error) => return Err(error),
            }
        }
        Ok(record)
    }
}

/// The first of `entries`, up to the one with which their `wanted` side fields fill `room`.
pub fn take_fitting(
    entries: impl Iterator<Item = Result<Entry>>,
    wanted: &Wanted,
    room: usize,
) -> Result<Vec<Entry>> {
    let mut bytes = 0;
    let has_room = |entry: &Result<Entry>| {
        bytes += entry.as_ref().map_or(0, |entry| entry.side_bytes(wanted));
        bytes < room as u64
    };
    itertools::Itertools::take_while_inclusive(entries, has_room).collect()
}

/// Reads the first of `entries`, up to those with which their side fields fill `room`. A field can
/// take far more than its file, so that is only known as they are read.
pub fn read_fitting(
    entries: &[Entry],
    shard: &Arc<str>,
    wanted: &Wanted,
    resolver: &Resolver,
    room: usize,
) -> Result<Vec<Record>> {
    let read = |entry: &Entry| entry.read(shard, wanted, resolver);
    let is_remote = |(name, cell): &(Arc<str>, Cell)| {
        wanted.has(name)
            && matches!(
                cell,
                Cell::Audio(Unread::File(Location::Remote(_), _), _)
                    | Cell::Side(Unread::File(Location::Remote(_), _), _)
            )
    };
    let is_remote = entries.iter().any(|entry| entry.cells.iter().any(is_remote));
    let (mut records, mut held) = (Vec::with_capacity(entries.len()), 0);
    for group in entries.chunks(if is_remote { REMOTE_READS } else { 1 }) {
        let start = records.len();
        match group {
            [entry] => records.push(read(entry)?),
            _ => records.extend(concurrently(group, read)?),
        }
        held += records[start..].iter().map(Record::side_bytes).sum::<usize>();
        if held >= room {
            break;
        }
    }
    Ok(records)
}

/// A recording, with the fields that were wanted.
#[derive(Clone)]
pub struct Record {
    pub shard: Arc<str>,
    pub key: String,
    pub values: Vec<(Arc<str>, Value)>,
    pub error: Option<Error>,
}

impl Record {
    pub fn get(&self, field: &str) -> Option<&Value> {
        self.values.iter().find(|(name, _)| **name == *field).map(|(_, value)| value)
    }

    pub fn audio(&self) -> Option<&AudioRef> {
        match self.get(AUDIO)? {
            Value::Audio(audio) => Some(audio),
            _ => None,
        }
    }

    /// The memory that its side fields take.
    pub fn side_bytes(&self) -> usize {
        let bytes = |(_, value): &(Arc<str>, Value)| match value {
            Value::Text(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::Arrow(array) => array.to_data().get_slice_memory_size().unwrap_or(0),
            _ => 0,
        };
        self.values.iter().map(bytes).sum()
    }

    /// A hash of what was read. Jobs store it to tell when a recording changed, or moved so that
    /// their references would miss it. A tar's member is found by name, so its offset does not count.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint_at(str::to_owned)
    }

    /// The fingerprint that it had when its audio's URI was what `former` makes of the present one.
    pub fn fingerprint_at(&self, former: impl Fn(&str) -> String) -> u64 {
        let mut fields: Vec<_> = self.values.iter().collect();
        fields.sort_by_key(|(name, _)| name);
        let mut hasher = twox_hash::XxHash3_64::new();
        hasher.write(&[self.error.is_some().into()]);
        for (name, value) in fields {
            let text = match value {
                Value::Audio(AudioRef { source, stretch: Stretch { channel, start, end } }) => {
                    let channel = channel.map_or(-1, i64::from);
                    let Place { uri, kind, member, offset, .. } = &source.place;
                    let uri = former(uri);
                    let (member, row) = (
                        member.as_deref().unwrap_or_default(),
                        if *kind == Kind::Parquet { *offset } else { 0 },
                    );
                    format!(
                        "{uri} {member} {row} {} {channel} {start} {}",
                        source.fingerprint,
                        end.unwrap_or(f64::INFINITY)
                    )
                }
                other => other.to_text(),
            };
            [name.as_bytes(), &[0], text.as_bytes(), &[0]]
                .iter()
                .for_each(|bytes| hasher.write(bytes));
        }
        hasher.finish()
    }
}
