//! Corpora as they lie in storage: finding recordings in them, and turning references into samples.

pub mod braces;
pub mod columns;
pub mod layouts;
pub mod lists;
pub mod npy;
pub mod pages;
mod pattern;
pub mod record;
pub mod reference;
pub mod resolve;
mod spool;
mod tar_index;
pub mod texts;

pub use pattern::{EXPORT_RECORD, EXPORT_STAGING, Listing, absolute_input};
pub use resolve::{Info, Resolver};
