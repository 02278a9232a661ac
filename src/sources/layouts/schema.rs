//! Finding the columns of a shard from a sample of its entries.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;

use crate::error::{ErrorKind, Result};
use crate::sources::Resolver;
use crate::sources::columns::Columns;
use crate::sources::record::{AUDIO, Cell, Entry, type_of_field};
use crate::sources::reference::AudioRef;

/// How many values of a field are read, where only they show its type.
pub const SAMPLED: usize = 32;

/// The field in which WhisperSpeech keeps the segments of speech.
pub const VAD_FIELD: &str = "vad.npy";

/// The type of [`VAD_FIELD`]: pairs of seconds, whatever shape an empty array was saved in.
pub fn vad_type() -> DataType {
    DataType::new_list(DataType::new_list(DataType::Float64, true), true)
}

/// The columns of `entries`. Only arrays, numbers and fields of JSON have to be read to tell, and only the first few are.
pub fn columns_of(entries: impl Iterator<Item = Entry>, resolver: &Resolver) -> Result<Columns> {
    let (mut columns, mut sampled) = (Columns::default(), HashMap::new());
    let mut is_sampled = |name: &Arc<str>| {
        *sampled.entry(Arc::clone(name)).and_modify(|count| *count += 1).or_insert(0) < SAMPLED
    };
    for (name, cell) in entries.flat_map(|entry| entry.cells) {
        let data_type = match &cell {
            Cell::Ready(value) => value.data_type(),
            Cell::Subtitles(_) => DataType::Utf8,
            Cell::Within(..) if !is_sampled(&name) => continue,
            // Most files of JSON have none of the standard fields.
            Cell::Within(..) => match cell.read(resolver) {
                Ok(Some(_)) => DataType::Utf8,
                Err(error) if error.kind() != ErrorKind::Data => return Err(error),
                _ => continue,
            },
            Cell::Audio { .. } | Cell::InArk { .. } | Cell::Path(..) => AudioRef::data_type(),
            Cell::Broken(_) if *name == *AUDIO => AudioRef::data_type(),
            Cell::Null | Cell::Broken(_) => DataType::Null,
            Cell::Side { .. } if *name == *VAD_FIELD => vad_type(),
            Cell::Side { name: file, .. } => match type_of_field(file) {
                Some(data_type) if data_type != DataType::Int64 => data_type,
                _ if !is_sampled(&name) => continue,
                _ => match cell.read(resolver) {
                    Err(error) if error.kind() == ErrorKind::Data => DataType::Null,
                    value => value?.map_or(DataType::Null, |value| value.data_type()),
                },
            },
        };
        columns.add(&name, data_type);
    }
    Ok(columns)
}
