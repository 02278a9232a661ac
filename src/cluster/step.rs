//! The one operator that stands for earrow's work in a plan that travels.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::{TryFutureExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::wire::{Constants, to_ballista};
use super::worker::Worker;
use crate::error::Error;
use crate::storage::keyring;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// Readies a job's folder, and gives a row with its [`super::worker::Backlog`].
    Start(Order),
    /// Does the tickets of the job with this id. It gives no rows, but commits them.
    Work(Order, String),
    /// The rows that a table function has for the tickets.
    Scan(Scan),
    /// The input, with the result of a function that reads audio as its last column.
    Call { function: String, constants: Constants, audio: usize },
}

/// A job, as a command has asked for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    /// Of the command. Its tasks on one executor share a listing and a log.
    pub run: String,
    pub recipe: String,
    pub is_built_in: bool,
    pub sql: String,
    pub parameters: Vec<(String, String)>,
    pub inputs: Vec<String>,
    pub layout: Option<String>,
    pub output: String,
    pub partition_by: Option<Vec<String>>,
    pub limit: Option<u64>,
    pub overwrite: bool,
    pub retry_failed: bool,
    pub commit_every: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scan {
    /// Its tasks on one executor share a listing.
    pub id: String,
    pub function: String,
    pub arguments: Constants,
    pub limit: Option<usize>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Signed(Vec<String>);

impl fmt::Debug for Signed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} signed URLs", self.0.len())
    }
}

#[derive(Clone, Debug)]
pub struct StepExec {
    pub step: Step,
    /// The URLs that the client was given with credentials. A store's keys never travel: each process has its own.
    pub signed: Signed,
    pub input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl StepExec {
    pub fn plan(
        step: Step,
        input: Arc<dyn ExecutionPlan>,
        schema: SchemaRef,
    ) -> Arc<dyn ExecutionPlan> {
        Self::signed_plan(step, Signed(keyring::all()), input, schema)
    }

    pub fn signed_plan(
        step: Step,
        signed: Signed,
        input: Arc<dyn ExecutionPlan>,
        schema: SchemaRef,
    ) -> Arc<dyn ExecutionPlan> {
        let orderings = input.equivalence_properties().oeq_class().iter().cloned();
        let properties = PlanProperties::new(
            EquivalenceProperties::new_with_orderings(schema, orderings),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            input.pipeline_behavior(),
            input.boundedness(),
        );
        Arc::new(Self { step, signed, input, properties: Arc::new(properties) })
    }
}

impl DisplayAs for StepExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match &self.step {
            Step::Start(order) | Step::Work(order, _) => &order.recipe,
            Step::Scan(Scan { function, .. }) | Step::Call { function, .. } => function,
        };
        write!(f, "StepExec: {what}, tasks={}", self.properties.partitioning.partition_count())
    }
}

impl ExecutionPlan for StepExec {
    fn name(&self) -> &str {
        "StepExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![matches!(self.step, Step::Call { .. })]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> DataFusionResult<TreeNodeRecursion>,
    ) -> DataFusionResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        Ok(Self::signed_plan(
            self.step.clone(),
            self.signed.clone(),
            Arc::clone(&children[0]),
            self.schema(),
        ))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> DataFusionResult<SendableRecordBatchStream> {
        let worker = context.session_config().get_extension::<Worker>();
        let worker = worker.ok_or_else(|| Error::internal("a step is run outside an executor"))?;
        self.signed.0.iter().for_each(|url| drop(keyring::remember(url)));
        let rows = worker.execute(self.clone(), partition, context).err_into().try_flatten_stream();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows.map_err(to_ballista))))
    }
}
