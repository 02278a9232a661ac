//! The library's entry point.

use std::sync::Arc;

use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};

use crate::error::Result;
use crate::query::{Engine, Resources, Settings, Usage};
use crate::{dataset, query, sources};

/// A DataFusion session with earrow's functions. Models stay loaded from one query to the next.
pub struct Session {
    context: SessionContext,
    engine: Arc<Engine>,
}

impl Session {
    /// Starts a session. Nothing is fetched or loaded until a query needs it.
    pub fn new(resources: Resources) -> Result<Self> {
        Self::with_settings(resources, Settings::default())
    }

    pub(crate) fn with_settings(resources: Resources, settings: Settings) -> Result<Self> {
        let mut layouts = sources::layouts::built_in();
        layouts.insert(0, Arc::new(dataset::JobFolder));
        let engine = Engine::new(resources, layouts)?;
        let config = SessionConfig::new().with_target_partitions(engine.workers().threads());
        let context = query::context(&engine, settings, config)?.enable_url_table();
        dataset::register(&context, &engine);
        Ok(Self { context, engine })
    }

    /// Plans one statement.
    pub async fn sql(&self, statement: &str) -> Result<DataFrame> {
        Ok(self.context.sql(statement).await?)
    }

    /// The DataFusion session itself, for registering tables and functions of your own.
    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// What the session has decoded and inferred so far.
    pub fn usage(&self) -> Usage {
        self.engine.usage()
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }
}
