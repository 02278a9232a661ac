//! Every layout that a session reads.

use std::sync::Arc;

use crate::jobs::JobFolder;
use crate::sources::layouts::{Layout, built_in};

pub fn all() -> Vec<Arc<dyn Layout>> {
    let mut layouts = built_in();
    layouts.insert(0, Arc::new(JobFolder));
    layouts
}
