//! What the layouts that are a text file of rows have in common.

pub mod bars;
mod by_stem;
mod delimited;
mod file;
pub mod json;
mod numbers;
mod paths;
pub mod table;
mod times;

pub use self::by_stem::AudioByStem;
pub use self::delimited::Header;
pub use self::file::{Manifest, ManifestFile};
pub use self::numbers::{ColumnType, column_types};
pub use self::paths::{AudioPaths, PATH_COLUMNS, Search, refuse_command};
