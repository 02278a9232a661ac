//! What the layouts that are a text file of rows have in common.

mod delimited;
pub mod json;
mod paths;
mod reader;
pub mod table;

pub use self::delimited::{Header, unquote};
pub use self::paths::{AudioPaths, PATH_COLUMNS, refuse_command};
pub use self::reader::{Manifest, claim};
