//! Everything that a session recognises among its inputs: the built-in layouts, and earrow's own outputs.

use crate::export;
use crate::jobs::JobFolder;
use crate::sources::layouts::{BUILT_IN, Layout, Layouts};

pub fn all() -> Layouts {
    // A job's folder comes first, or its files of rows would be taken for a Parquet corpus.
    Layouts {
        known: [&[&JobFolder as &dyn Layout], BUILT_IN].concat(),
        outputs: [&[JobFolder::MARKER], export::layout::MARKERS].concat(),
    }
}
