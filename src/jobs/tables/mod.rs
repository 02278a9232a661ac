//! The table functions that read jobs' folders.

mod committed;
mod mix;

use std::sync::Arc;

use datafusion::prelude::SessionContext;

#[cfg(feature = "cluster")]
pub use self::committed::is_plain_parquet;
pub use self::committed::{OUTPUT, STATUS, dataset, register_log, register_output};
use crate::query::{Engine, TableFunction};

pub const ALL: [&TableFunction; 3] =
    [&committed::READ_DATASET, &committed::READ_STATUS, &mix::MIX_DATASETS];

pub fn register(context: &SessionContext, engine: &Arc<Engine>) {
    ALL.iter().for_each(|function| function.register(context, engine));
}
