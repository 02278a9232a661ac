//! The one operator that stands for earrow's work in a plan that travels.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use datafusion_proto::protobuf;
use futures::future::BoxFuture;
use futures::{TryFutureExt, TryStreamExt};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::errors::to_ballista;
use crate::error::{Error, Result};
use crate::jobs::JobSpec;
use crate::storage::keyring;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// Readies a job's folder, and gives a row with its [`super::worker::Backlog`].
    Start(JobSpec),
    /// Does the assigned recordings of a job. It gives no rows, but commits them.
    Work(Work),
    /// The rows that a table function has for the assignments.
    Scan(Scan),
    /// The input, with the result of a function that reads audio as its last column.
    Call { function: String, constants: Constants, audio: usize },
}

/// Constant arguments, each in DataFusion's protobuf encoding.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Constants(Vec<Vec<u8>>);

impl Constants {
    pub fn new(values: &[ScalarValue]) -> Result<Self> {
        let encode =
            |value| protobuf::ScalarValue::try_from(value).map(|value| value.encode_to_vec());
        values.iter().map(encode).collect::<Result<_, _>>().map(Self).map_err(Error::invalid)
    }

    pub fn values(&self) -> Result<Vec<ScalarValue>> {
        let decode = |bytes: &Vec<u8>| {
            let value = protobuf::ScalarValue::decode(&bytes[..]).map_err(Error::internal)?;
            ScalarValue::try_from(&value).map_err(Error::internal)
        };
        self.0.iter().map(decode).collect()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Work {
    /// Identifies the command. Its tasks on one executor share a listing and a log.
    pub id: String,
    /// The id of the job that the folder must hold.
    pub job_id: String,
    pub job: JobSpec,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scan {
    /// Identifies the scan. Its tasks on one executor share a listing.
    pub id: String,
    pub function: String,
    pub arguments: Constants,
    pub limit: Option<usize>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SignedUrls(Vec<String>);

impl fmt::Debug for SignedUrls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} signed URLs", self.0.len())
    }
}

/// Executes a partition of a step. An executor keeps one as an extension of its session's configuration.
pub struct StepHandler(
    pub Box<dyn Fn(StepExec, usize, Arc<TaskContext>) -> StepRows + Send + Sync>,
);

type StepRows = BoxFuture<'static, Result<SendableRecordBatchStream>>;

#[derive(Clone, Debug)]
pub struct StepExec {
    pub step: Step,
    /// The URLs that the client was given with credentials. A store's keys never travel: each process
    /// has its own.
    pub signed: SignedUrls,
    pub input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl StepExec {
    pub fn plan(
        step: Step,
        input: Arc<dyn ExecutionPlan>,
        schema: SchemaRef,
    ) -> Arc<dyn ExecutionPlan> {
        Self::signed_plan(step, SignedUrls(keyring::all()), input, schema)
    }

    pub fn signed_plan(
        step: Step,
        signed: SignedUrls,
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
            Step::Start(job) | Step::Work(Work { job, .. }) => &job.recipe.name,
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
        let handler = context.session_config().get_extension::<StepHandler>();
        let handler =
            handler.ok_or_else(|| Error::internal("a step is run outside an executor"))?;
        self.signed.0.iter().for_each(|url| drop(keyring::remember(url)));
        let rows = handler.0(self.clone(), partition, context).err_into().try_flatten_stream();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows.map_err(to_ballista))))
    }
}
