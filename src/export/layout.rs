//! How an export's folder is recognised among inputs.

pub use crate::sources::{EXPORT_RECORD as RECORD, EXPORT_STAGING as STAGING};
