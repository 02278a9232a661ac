//! The columns that every table of recordings has, and the names of the others.

use std::sync::Arc;

pub const SHARD: &str = "shard";
pub const KEY: &str = "key";
/// The name of the main audio field.
pub const AUDIO: &str = "audio";
/// The map of the fields that have no column.
pub const OTHER_FIELDS: &str = "other_fields";

/// The column for a field that a corpus calls `name`, which gets `src_` in front if earrow has a
/// column of that name.
pub fn column_name(name: &str) -> Arc<str> {
    match name {
        SHARD | KEY | AUDIO | OTHER_FIELDS => format!("src_{name}").into(),
        name => name.into(),
    }
}
