//! Finding the columns of a shard from a sample of its entries.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;

use crate::error::{ErrorKind, Result};
use crate::sources::Resolver;
use crate::sources::columns::Columns;
use crate::sources::record::{AUDIO, Cell, Entry, type_of_field};
use crate::sources::reference::AudioRef;

/// The field in which WhisperSpeech keeps the segments of speech.
pub const VAD_FIELD: &str = "vad.npy";

/// The type of [`VAD_FIELD`]: pairs of seconds, whatever shape an empty array was saved in.
pub fn vad_type() -> DataType {
    DataType::new_list(DataType::new_list(DataType::Float64, true), true)
}

/// The columns of `entries`. Only arrays and numbers have to be read to tell, and only the first few are.
pub fn columns_of(entries: impl Iterator<Item = Entry>, resolver: &Resolver) -> Result<Columns> {
    const SAMPLED: usize = 32;
    let (mut columns, mut sampled) = (Columns::default(), HashMap::new());
    for (name, cell) in entries.flat_map(|entry| entry.cells) {
        let data_type = match &cell {
            Cell::Ready(value) => value.data_type(),
            Cell::Audio { .. } | Cell::Path(..) => AudioRef::data_type(),
            Cell::Broken(_) if *name == *AUDIO => AudioRef::data_type(),
            Cell::Null | Cell::Broken(_) => DataType::Null,
            Cell::Side { .. } if *name == *VAD_FIELD => vad_type(),
            Cell::Side { name: file, .. } => match type_of_field(file) {
                Some(data_type) if data_type != DataType::Int64 => data_type,
                _ if *sampled
                    .entry(Arc::clone(&name))
                    .and_modify(|count| *count += 1)
                    .or_insert(0)
                    >= SAMPLED =>
                {
                    continue;
                }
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
