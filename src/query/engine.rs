//! What all queries of a session share: threads, caches and models.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};

use crate::error::Result;
use crate::models::{Device, Models};
use crate::sources::Resolver;
use crate::sources::layouts::{Corpus, Layout};
use crate::workers::{Pool, Workers};

/// How much of the machine a session may use.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Resources {
    /// Threads for decoding and models. The default is one per core.
    pub threads: Option<NonZeroUsize>,
    /// Bytes for audio caches, model batches and queries, beside the models' weights. The default
    /// is 4 GiB, or 1 GiB per thread if that is more.
    pub memory: Option<usize>,
    /// Where models run.
    pub device: Device,
}

/// Counts of the expensive things that a session has done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Audio files decoded.
    pub decodes: u64,
    /// Rows that went through a model.
    pub model_calls: u64,
}

pub struct Engine {
    pool: Pool,
    pub resolver: Arc<Resolver>,
    pub models: Models,
    pub runtime: Arc<RuntimeEnv>,
    layouts: Vec<Arc<dyn Layout>>,
    memory: usize,
    pub(super) model_calls: AtomicU64,
}

impl Engine {
    pub fn new(resources: Resources, layouts: Vec<Arc<dyn Layout>>) -> Result<Arc<Self>> {
        let threads = resources
            .threads
            .or_else(|| std::thread::available_parallelism().ok())
            .map_or(1, NonZeroUsize::get);
        let memory = resources.memory.unwrap_or(threads.max(4) << 30);
        let (pool, batch_memory) = (Pool::new(threads)?, memory * 7 / 16 / threads);
        Ok(Arc::new(Self {
            // Audio that does not fit is read back from the page cache, which costs little.
            resolver: Arc::new(Resolver::new(memory / 16)),
            models: Models::new(resources.device, pool.workers().clone(), batch_memory)?,
            pool,
            runtime: RuntimeEnvBuilder::new().with_memory_limit(memory / 2, 1.0).build_arc()?,
            layouts,
            memory,
            model_calls: AtomicU64::new(0),
        }))
    }

    pub fn workers(&self) -> &Workers {
        self.pool.workers()
    }

    /// Ends its threads, whatever queries still refer to it.
    pub fn close(&self) {
        self.pool.close();
    }

    /// The shards of `inputs`, in the layout called `layout` or else in whichever they have.
    pub fn corpus(&self, inputs: &[String], layout: Option<&str>) -> Result<Corpus> {
        Corpus::find(inputs, &self.layouts, layout, &self.resolver)
    }

    pub fn usage(&self) -> Usage {
        Usage {
            decodes: self.resolver.decodes(),
            model_calls: self.model_calls.load(Ordering::Relaxed),
        }
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine")
            .field("threads", &self.workers().threads())
            .field("memory", &self.memory)
            .finish_non_exhaustive()
    }
}
