//! What all queries of a session share: threads, caches and models.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};

use super::stores::Stores;
use super::user::UserFunctions;
use crate::align::Source;
use crate::budget::Budget;
use crate::error::Result;
use crate::models::Models;
use crate::nn::{Device, ModelMemory};
use crate::sources::Resolver;
use crate::sources::layouts::{Corpus, Layouts};
use crate::workers::{Pool, Workers};

/// How much of the machine a session may use.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Resources {
    /// Threads for decoding and models. The default is one per core.
    pub threads: Option<NonZeroUsize>,
    /// Bytes for models, audio and queries together. The default is three quarters of what the
    /// process can have.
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
    pub models: Arc<Models>,
    pub runtime: Arc<RuntimeEnv>,
    pub layouts: Layouts,
    pub user_functions: UserFunctions,
    pub(super) model_calls: AtomicU64,
    /// The text that was last searched for speech, indexed, and its hash.
    pub(super) last_source: parking_lot::Mutex<Option<(u128, Arc<Source>)>>,
}

impl Engine {
    pub fn new(resources: Resources, layouts: Layouts) -> Result<Arc<Self>> {
        let threads = resources
            .threads
            .or_else(|| std::thread::available_parallelism().ok())
            .map_or(1, NonZeroUsize::get);
        let (pool, budget) =
            (Pool::new(threads)?, resources.memory.map_or_else(Budget::usual, Budget));
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_limit(budget.queries_and_models(), 1.0)
            .with_object_store_registry(Arc::new(Stores::default()))
            .build_arc()?;
        let taken = MemoryConsumer::new("models").register(&runtime.memory_pool);
        let memory = ModelMemory::new(budget.models(), move |bytes| taken.resize(bytes));
        Ok(Arc::new(Self {
            resolver: Arc::new(Resolver::new(budget)),
            models: Arc::new(Models::new(resources.device, pool.workers().clone(), memory)?),
            pool,
            runtime,
            layouts,
            user_functions: UserFunctions::default(),
            last_source: Default::default(),
            model_calls: AtomicU64::new(0),
        }))
    }

    pub fn workers(&self) -> &Workers {
        self.pool.workers()
    }

    /// Ends the engine's threads, whatever queries still refer to it.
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
            .field("memory", &self.resolver.budget())
            .finish_non_exhaustive()
    }
}
