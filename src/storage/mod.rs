//! Bytes, wherever they are kept: stores, archives and compression.

mod cache;
pub mod extent;
mod store;

pub use self::cache::Cache;
pub use self::store::*;
