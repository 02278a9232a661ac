//! How an export's folder is recognised among inputs.

use crate::storage::pattern::OutputMarker;

/// The folder in which an export that is under way keeps its files.
pub const STAGING: &str = ".earrow-staging";
/// The file that describes a complete export.
pub const RECORD: &str = ".earrow-export.json";

/// An export inside an input folder is skipped. It is an ordinary corpus, so a glob may still match it.
pub const MARKERS: &[OutputMarker] = &[
    OutputMarker { name: STAGING, applies_to_globs: false },
    OutputMarker { name: RECORD, applies_to_globs: false },
];
