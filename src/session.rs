//! The library's entry point.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::query::{Engine, Resources, Settings, Usage, chains, parameters};
use crate::{jobs, layouts, query};

/// A DataFusion session with earrow's functions. Models stay loaded from one query to the next.
#[derive(Clone)]
pub struct Session {
    context: SessionContext,
    engine: Arc<Engine>,
}

impl Session {
    /// Starts a session. Nothing is fetched or loaded until a query needs it.
    pub fn new(resources: Resources) -> Result<Self> {
        Self::on(Self::start_engine(resources)?, Settings::default())
    }

    /// Adds earrow's functions to a DataFusion session of your own, which keeps its tables, functions,
    /// rules, settings and memory pool. Its query planner keeps the queries that read no audio.
    pub fn attach(context: &SessionContext, resources: Resources) -> Result<Self> {
        let engine = Self::start_engine(resources)?;
        query::install(context, &engine, Settings::default())?;
        jobs::register(context, &engine);
        Ok(Self { context: context.clone(), engine })
    }

    /// Plans one statement.
    pub async fn sql(&self, statement: &str) -> Result<DataFrame> {
        self.engine.resolver.refresh();
        let state = self.context.state();
        let parsed =
            state.sql_to_statement(statement, &state.config_options().sql_parser.dialect)?;
        let plan = state.statement_to_plan(chains::shorten_statement(parsed)?).await?;
        Ok(self.context.execute_logical_plan(plan).await?)
    }

    /// The DataFusion session itself, for registering tables and functions of your own.
    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// What the session has decoded and inferred so far.
    pub fn usage(&self) -> Usage {
        self.engine.usage()
    }

    pub(crate) fn start_engine(resources: Resources) -> Result<Arc<Engine>> {
        Engine::new(resources, layouts::all())
    }

    /// A session that shares `engine`'s threads, caches and models with others.
    pub(crate) fn on(engine: Arc<Engine>, settings: Settings) -> Result<Self> {
        let config = SessionConfig::new().with_target_partitions(engine.workers().threads());
        let context = query::context(&engine, settings, config)?.enable_url_table();
        jobs::register(&context, &engine);
        Ok(Self { context, engine })
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    pub(crate) fn settings(&self) -> Settings {
        Settings::of(self.context.state().config_options())
    }

    /// The statements of `script`, with the `values` of their parameters.
    pub(crate) fn parse(script: &str, values: &Map<String, Value>) -> Result<Vec<Statement>> {
        let bind = |mut statement| {
            parameters::bind_statement(&mut statement, &|name| values.get(name).cloned())
                .map(|()| statement)
                .map_err(|name| Error::invalid(format!("the parameter {name} was given no value")))
        };
        chains::parse(script)?.into_iter().map(bind).collect()
    }

    /// Does what `statement` changes, at once. A query only gets planned.
    pub(crate) async fn execute(&self, statement: Statement) -> Result<DataFrame> {
        self.engine.resolver.refresh();
        let plan = self.context.state().statement_to_plan(statement).await?;
        let writes = matches!(plan, LogicalPlan::Copy(_) | LogicalPlan::Dml(_));
        let rows = self.context.execute_logical_plan(plan).await?;
        Ok(if writes { self.context.read_batches(rows.collect().await?)? } else { rows })
    }
}
