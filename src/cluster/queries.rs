//! Making a session send its queries to a cluster.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use ballista_core::extension::SessionConfigExt;
use datafusion::catalog::{Session, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Expr, LogicalPlan, TableProviderFilterPushDown, TableType, UserDefinedLogicalNode, lit,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use datafusion::prelude::SessionContext;
use futures::TryFutureExt;
use itertools::{Itertools, chain};

use super::assignment::Assignment;
use super::client::Client;
use super::rewrite::rewrite_for_ballista;
use super::step::{Constants, Scan, Step, StepExec};
use crate::error::{Error, Result};
use crate::jobs::{self, unique_id};
use crate::query::{self, Arguments, Engine, Lifted, Recordings, TableFunction};
use crate::sources::layouts::Share;
use crate::storage::pattern::absolute_input;

/// The table functions that executors run. The others give Parquet scans or rows in memory, which
/// Ballista can send as they are. So does `read_dataset`, unless the job has corrections.
const RUN_BY_EXECUTORS: [&str; 5] =
    ["read_audio", "read_webdataset", "read_derived", "mix_datasets", "read_dataset"];
/// The partitions of joins and aggregates, unless `datafusion.execution.target_partitions` is set.
const PARTITIONS: usize = 16;

pub fn distribute(context: &SessionContext, engine: &Arc<Engine>, cluster: Client) {
    let mut state = context.state();
    *state.config_mut() =
        state.config().clone().upgrade_for_ballista().with_target_partitions(PARTITIONS);
    *context.state_ref().write() = SessionStateBuilder::new_from_existing(state)
        .with_session_id(context.session_id())
        .with_query_planner(Arc::new(Planner(cluster)))
        .build();
    for function in RUN_BY_EXECUTORS {
        context.register_udtf(function, Arc::new(Remote { function, engine: Arc::clone(engine) }));
    }
}

fn find(function: &str) -> Result<&'static TableFunction> {
    let mut all = chain!(query::TABLE_FUNCTIONS, jobs::TABLE_FUNCTIONS);
    all.find(|known| known.page.name() == function).ok_or_else(|| Error::internal(function))
}

pub fn open_table(
    function: &str,
    arguments: &[ScalarValue],
    engine: &Arc<Engine>,
) -> Result<Arc<dyn TableProvider>> {
    let (function, arguments) = (find(function)?, arguments.iter().cloned().map(lit).collect_vec());
    (function.open)(&Arguments::new(function.page, &arguments)?, engine)
}

#[derive(Debug)]
struct Remote {
    function: &'static str,
    engine: Arc<Engine>,
}

impl TableFunctionImpl for Remote {
    fn call_with_args(
        &self,
        call: TableFunctionArgs<'_, '_>,
    ) -> DataFusionResult<Arc<dyn TableProvider>> {
        let inputs = Arguments::new(find(self.function)?.page, call.exprs())?.inputs()?;
        let inputs: Vec<ScalarValue> =
            inputs.iter().map(|input| absolute_input(input).map(Into::into)).try_collect()?;
        let inputs = match &inputs[..] {
            [only] => only.clone(),
            all => ScalarValue::List(ScalarValue::new_list_nullable(all, &DataType::Utf8)),
        };
        let others = call.exprs().iter().skip(1).filter_map(Expr::as_literal).cloned();
        let arguments = chain!([inputs], others).collect_vec();
        let local = open_table(self.function, &arguments, &self.engine)?;
        if jobs::is_plain_parquet(local.as_ref()) {
            return Ok(local);
        }
        Ok(Arc::new(RemoteTable {
            function: self.function,
            arguments: Constants::new(&arguments)?,
            local,
        }))
    }
}

/// A table that each executor opens for itself. The client's own gives the columns and the shards.
#[derive(Debug)]
struct RemoteTable {
    function: &'static str,
    arguments: Constants,
    local: Arc<dyn TableProvider>,
}

#[async_trait]
impl TableProvider for RemoteTable {
    fn schema(&self) -> SchemaRef {
        self.local.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        columns: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let recordings = self.local.downcast_ref::<Recordings>();
        let shards =
            recordings.map(|table| table.shards_that_pass(filters, session)).transpose()?;
        let assignments = match shards.unwrap_or_default() {
            shards if limit.is_none() && !shards.is_empty() => Assignment::divide(&shards),
            shards => vec![Assignment::new(&shards, Share::ALL)],
        };
        let scan = Scan {
            id: unique_id(),
            function: self.function.into(),
            arguments: self.arguments.clone(),
            limit,
        };
        let schema = datafusion::common::project_schema(&self.schema(), columns)?;
        Ok(StepExec::plan(Step::Scan(scan), Assignment::plan(&assignments)?, schema))
    }
}

#[derive(Debug)]
struct Planner(Client);

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        logical: &LogicalPlan,
        session: &dyn Session,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(PlanCalls)]);
        let plan = planner.create_physical_plan(logical, session).await?;
        if !plan.exists(|plan| Ok(reads_storage(plan.as_ref())))? {
            return Ok(plan);
        }
        if matches!(logical, LogicalPlan::Analyze(_)) {
            return Err(
                Error::invalid("EXPLAIN ANALYZE cannot measure a query on a cluster").into()
            );
        }
        let plan = rewrite_for_ballista(plan)?;
        let schema = plan.schema();
        let submission =
            Arc::new(Submission { cluster: self.0.clone(), schema: Arc::clone(&schema), plan });
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![submission], None, [], false, None)?))
    }
}

/// Whether this operator reads files. A plan that reads none gains nothing from a cluster.
fn reads_storage(plan: &dyn ExecutionPlan) -> bool {
    let source = plan.downcast_ref::<DataSourceExec>().map(DataSourceExec::data_source);
    plan.is::<StepExec>() || source.is_some_and(|source| source.is::<FileScanConfig>())
}

struct PlanCalls;

#[async_trait]
impl ExtensionPlanner for PlanCalls {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> DataFusionResult<Option<Arc<dyn ExecutionPlan>>> {
        let Some(Lifted { function, constants, audio, schema }) = Lifted::of(node, &inputs[0])?
        else {
            return Ok(None);
        };
        let call = Step::Call { function, constants: Constants::new(&constants)?, audio };
        Ok(Some(StepExec::plan(call, Arc::clone(&inputs[0]), schema)))
    }
}

#[derive(Debug)]
struct Submission {
    cluster: Client,
    schema: SchemaRef,
    plan: Arc<dyn ExecutionPlan>,
}

impl PartitionStream for Submission {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (cluster, plan) = (self.cluster.clone(), Arc::clone(&self.plan));
        let rows = async move { cluster.run(plan, context.session_config()).await };
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.schema),
            rows.err_into().try_flatten_stream(),
        ))
    }
}
