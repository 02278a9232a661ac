//! The physical operator. It keeps a window of rows under way on the workers, and gives them back in order.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{Distribution, EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, Count, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, PlanProperties,
};
use futures::future::{BoxFuture, OptionFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::query::udf::AudioArg;
use crate::query::udf::Call;
use crate::query::udf::Row;
use crate::sources::reference::Source;
use crate::workers::in_order;

/// A join repeats a side's rows, so a model remembers this many of its latest results, if a buffer holds them.
const REMEMBERED: usize = 4096;
/// Batches under way for a call that only reads headers.
const BATCHES_AHEAD: usize = 2;

#[derive(Debug)]
pub struct InferenceExec {
    input: Arc<dyn ExecutionPlan>,
    call: Call,
    /// The position of the argument among the input's columns.
    audio: usize,
    output: String,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl InferenceExec {
    pub fn new(input: Arc<dyn ExecutionPlan>, call: Call, audio: usize, output: &str) -> Self {
        let passed = input.schema();
        let result = Arc::new(Field::new(output, call.data_type().clone(), true));
        let schema = Schema::new_with_metadata(
            passed.fields().iter().cloned().chain([result]).collect_vec(),
            passed.metadata().clone(),
        );
        let orderings = input.equivalence_properties().oeq_class().iter().cloned();
        let properties = PlanProperties::new(
            EquivalenceProperties::new_with_orderings(Arc::new(schema), orderings),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            input.pipeline_behavior(),
            input.boundedness(),
        );
        Self {
            input,
            call,
            audio,
            output: output.into(),
            properties: Arc::new(properties),
            metrics: Default::default(),
        }
    }
}

impl DisplayAs for InferenceExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let argument = self.input.schema().field(self.audio).name().clone();
        match format {
            DisplayFormatType::TreeRender => write!(f, "call={:?}({argument})", self.call),
            _ => write!(
                f,
                "InferenceExec: {:?}({argument}@{}) as {}",
                self.call, self.audio, self.output
            ),
        }
    }
}

impl ExecutionPlan for InferenceExec {
    fn name(&self) -> &str {
        "InferenceExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    /// One stream feeds all the workers, and so bounds the audio that is under way.
    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![Distribution::SinglePartition])
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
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
        Ok(Arc::new(Self::new(
            Arc::clone(&children[0]),
            self.call.clone(),
            self.audio,
            &self.output,
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> DataFusionResult<SendableRecordBatchStream> {
        let (call, audio, schema) = (self.call.clone(), self.audio, self.schema());
        let mut evaluator = Evaluator {
            call: call.clone(),
            calls: MetricBuilder::new(&self.metrics).counter("calls", partition),
            results: HashMap::new(),
            order: VecDeque::new(),
            bytes: Arc::default(),
            latest: None,
        };
        let batches = self.input.execute(partition, context)?.map(move |batch| {
            let batch = Arc::new(batch?);
            Ok::<_, Error>((Row::from_column(batch.column(audio))?, batch))
        });

        let output = match call.window() {
            // Rows go on as soon as they are done, so that the next model is never idle.
            Some(window) => {
                let rows = batches.map_ok(|(arguments, batch)| {
                    let rows = arguments.into_iter().zip(0..);
                    stream::iter(
                        rows.map(move |(argument, row)| Ok((Arc::clone(&batch), row, argument))),
                    )
                });
                let (scales, room) = (call.clone(), call.budget().clips());
                let weighed = rows.try_flatten().map(move |row: Result<(_, u32, Option<Row>)>| {
                    let call = scales.clone();
                    async move {
                        (call.weigh(row.as_ref().ok().and_then(|row| row.2.as_ref())).await, row)
                    }
                });
                let tasks = weighed.buffered(window).map(move |(bytes, row)| {
                    let started = row
                        .map(|(batch, row, argument)| (batch, row, evaluator.remembered(argument)));
                    (bytes, async {
                        let (batch, row, result) = started?;
                        Ok((batch, row, result.await?))
                    })
                });
                let rows = in_order(tasks, window, room).ready_chunks(window);
                rows.map(move |rows| gather(rows, &call, &schema)).boxed()
            }
            None => batches
                .map_ok(move |(arguments, batch)| {
                    evaluator.calls.add(arguments.iter().flatten().count());
                    let (call, schema) = (call.clone(), Arc::clone(&schema));
                    async move { append(&batch, call.evaluate_all(arguments).await?, &schema) }
                })
                .try_buffered(BATCHES_AHEAD)
                .boxed(),
        };
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let output = output.map(move |batch| Ok(batch?.record_output(&baseline)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), output)))
    }
}

type Pending = BoxFuture<'static, Result<ArrayRef>>;

struct Evaluator {
    call: Call,
    calls: Count,
    results: HashMap<Row, Shared<Pending>>,
    order: VecDeque<Row>,
    /// The bytes of the remembered results that are done.
    bytes: Arc<AtomicUsize>,
    /// The source of a model's latest row, and a future that ends when that is decoded.
    latest: Option<(Arc<Source>, Shared<BoxFuture<'static, ()>>)>,
}

impl Evaluator {
    fn evaluate(&self, argument: Option<Row>) -> Pending {
        self.calls.add(argument.is_some().into());
        self.call.evaluate(argument)
    }

    fn remembered(&mut self, argument: Option<Row>) -> Pending {
        let Some(key @ Row { audio: AudioArg::Reference(_) | AudioArg::Path(_), .. }) = &argument
        else {
            return self.evaluate(argument);
        };
        if !self.call.runs_model() {
            return self.evaluate(argument);
        }
        if !self.results.contains_key(key) {
            self.forget_oldest();
            let bytes = Arc::clone(&self.bytes);
            let (turn, result) = (self.turn(&key.audio), self.evaluate(argument.clone()));
            let result = turn.then(|_| result).inspect_ok(move |result| {
                bytes.fetch_add(result.get_buffer_memory_size(), Ordering::Relaxed);
            });
            self.results.insert(key.clone(), result.boxed().shared());
            self.order.push_back(key.clone());
        }
        self.results[key].clone().boxed()
    }

    /// What a row waits for before it starts.
    ///
    /// The first slice of a source decodes it, and those that follow wait for that here, through one
    /// worker. Each on its own, they would keep every thread from the model. The first does not
    /// wait: with a slice of each of many sources, the cache would drop them before their turn.
    fn turn(&mut self, audio: &AudioArg) -> OptionFuture<Shared<BoxFuture<'static, ()>>> {
        match (audio, &self.latest) {
            (AudioArg::Reference(audio), Some((source, decoded))) if *source == audio.source => {
                return Some(decoded.clone()).into();
            }
            (AudioArg::Reference(audio), _) => {
                self.latest = Some((Arc::clone(&audio.source), self.call.decoded(audio).shared()));
            }
            _ => {}
        }
        None.into()
    }

    fn forget_oldest(&mut self) {
        while (self.order.len() >= REMEMBERED
            || self.bytes.load(Ordering::Relaxed) > self.call.budget().buffer())
            && let Some(oldest) = self.order.front()
            && let Some(result) = self.results[oldest].peek()
        {
            let bytes = result.as_ref().map_or(0, |result| result.get_buffer_memory_size());
            self.bytes.fetch_sub(bytes, Ordering::Relaxed);
            self.results.remove(oldest);
            self.order.pop_front();
        }
    }
}

/// One batch from finished rows, each given by its input batch, its position there and its result.
fn gather(
    rows: Vec<Result<(Arc<RecordBatch>, u32, ArrayRef)>>,
    call: &Call,
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    let rows: Vec<_> = rows.into_iter().try_collect()?;
    let runs = rows.chunk_by(|a, b| Arc::ptr_eq(&a.0, &b.0)).map(|run| {
        // A copy, because memory accounting would charge a slice for the whole batch behind it.
        let passed = arrow::compute::take_record_batch(
            &run[0].0,
            &UInt32Array::from_iter_values(run.iter().map(|row| row.1)),
        )?;
        append(
            &passed,
            call.concat(&run.iter().map(|row| Arc::clone(&row.2)).collect_vec())?,
            schema,
        )
    });
    Ok(arrow::compute::concat_batches(schema, &runs.collect::<Result<Vec<_>>>()?)?)
}

fn append(batch: &RecordBatch, results: ArrayRef, schema: &SchemaRef) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new(Arc::clone(schema), [batch.columns(), &[results]].concat())?)
}
