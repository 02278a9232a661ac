//! `mix_datasets`: the rows of several jobs, each next one from a job drawn by weight.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::committed::dataset;
use crate::error::{Error, Result};
use crate::query::{Arguments, Engine, Page, SEED, TableFunction};
use crate::segments::Draws;

pub const MIX_DATASETS: TableFunction = TableFunction {
    page: Page {
        syntax: "mix_datasets(folders [, options])",
        description: "The rows of several jobs, each next one from a job drawn by weight. The columns are \
            those that all the jobs share, and `dataset`, the folder's position from 1.",
        options: &[
            ("weights", "equal", "A list with one for each folder"),
            (
                "stop",
                "`first`",
                "Ends when a job that is drawn has no row left, or with `all` when none has",
            ),
            SEED,
        ],
        example: "SELECT dataset, key FROM mix_datasets(['out', 'more'], {weights: [3, 1], stop: 'all'})",
    },
    open,
};

/// The position of a row's folder in the list, from 1.
const DATASET: &str = "dataset";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stop {
    /// Stop when a job that is drawn has no row left.
    First,
    /// Stop when no job has a row left.
    All,
}

#[derive(Clone, Debug)]
struct MixOptions {
    weights: Vec<f64>,
    stop: Stop,
    seed: u64,
}

#[derive(Debug)]
struct Mix {
    tables: Vec<Arc<dyn TableProvider>>,
    /// The columns that all the tables have, and then `dataset`.
    schema: SchemaRef,
    options: MixOptions,
}

fn open(arguments: &Arguments<'_>, _: &Arc<Engine>) -> Result<Arc<dyn TableProvider>> {
    let (folders, options) = (arguments.inputs()?, arguments.options()?);
    let weights = if options.has("weights") {
        options.weights("weights")?.1
    } else {
        vec![1.0; folders.len()]
    };
    if weights.len() != folders.len() || folders.is_empty() {
        return Err(Error::invalid(format!(
            "mix_datasets: {} weights for {} folders",
            weights.len(),
            folders.len()
        )));
    }
    let stop = options
        .choice("stop", &[("first", Stop::First), ("all", Stop::All)])?
        .unwrap_or(Stop::First);
    let tables: Vec<_> = folders.iter().map(|folder| dataset(folder)).try_collect()?;

    let first = tables[0].schema();
    let is_shared = |field: &&Arc<Field>| {
        field.name() != DATASET
            && tables.iter().all(|table| table.schema().fields().iter().contains(*field))
    };
    let fields = first.fields().iter().filter(is_shared).cloned().chain([Arc::new(Field::new(
        DATASET,
        DataType::Int64,
        false,
    ))]);
    Ok(Arc::new(Mix {
        schema: Arc::new(Schema::new(fields.collect_vec())),
        tables,
        options: MixOptions { weights, stop, seed: options.seed()? },
    }))
}

#[async_trait]
impl TableProvider for Mix {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        columns: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let last = self.schema.fields().len() - 1;
        let columns = columns.cloned().unwrap_or_else(|| (0..=last).collect());
        let read = columns.iter().copied().filter(|&at| at != last).chain([last]).collect_vec();
        let mut scans = Vec::new();
        for table in &self.tables {
            let own: Vec<usize> = read[..read.len() - 1]
                .iter()
                .map(|&at| table.schema().index_of(self.schema.field(at).name()))
                .try_collect()?;
            scans.push(table.scan(session, Some(&own), &[], None).await?);
        }
        let mixer = Mixer {
            scans,
            schema: Arc::new(self.schema.project(&read)?),
            options: self.options.clone(),
        };
        let positions =
            columns.iter().filter_map(|column| read.iter().position(|at| at == column)).collect();
        Ok(Arc::new(StreamingTableExec::try_new(
            Arc::clone(&mixer.schema),
            vec![Arc::new(mixer)],
            Some(&positions),
            [],
            false,
            limit,
        )?))
    }
}

#[derive(Debug)]
struct Mixer {
    scans: Vec<Arc<dyn ExecutionPlan>>,
    schema: SchemaRef,
    options: MixOptions,
}

impl PartitionStream for Mixer {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let in_order = |scan: &Arc<dyn ExecutionPlan>| {
            let (scan, context) = (Arc::clone(scan), Arc::clone(&context));
            let partitions = stream::iter(0..scan.output_partitioning().partition_count());
            let batch = RecordBatch::new_empty(scan.schema());
            MixInput {
                batch,
                next_row: 0,
                batches: partitions
                    .map(move |partition| scan.execute(partition, Arc::clone(&context)))
                    .try_flatten()
                    .boxed(),
            }
        };
        let MixOptions { weights, stop, seed } = self.options.clone();
        let state = MixState {
            sources: self.scans.iter().map(in_order).collect(),
            weights,
            stop,
            draws: Draws::new(seed, &[]),
            due: None,
            schema: Arc::clone(&self.schema),
        };
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.schema),
            stream::try_unfold(state, MixState::next_batch),
        ))
    }
}

struct MixInput {
    batches: BoxStream<'static, DataFusionResult<RecordBatch>>,
    batch: RecordBatch,
    next_row: usize,
}

struct MixState {
    sources: Vec<MixInput>,
    /// The weight of each source, which is zero once it has ended.
    weights: Vec<f64>,
    stop: Stop,
    draws: Draws,
    /// A source that was drawn when its batch was used up.
    due: Option<usize>,
    schema: SchemaRef,
}

impl MixState {
    /// Draws rows until one must come from a batch that has not been read yet.
    async fn next_batch(mut self) -> DataFusionResult<Option<(RecordBatch, Self)>> {
        let mut picks = Vec::new();
        while self.weights.iter().any(|&weight| weight > 0.0) {
            let drawn = self.due.take().unwrap_or_else(|| self.draws.choose(&self.weights));
            let source = &mut self.sources[drawn];
            if source.next_row < source.batch.num_rows() {
                picks.push((drawn, source.next_row));
                source.next_row += 1;
            } else if !picks.is_empty() {
                self.due = Some(drawn);
                let column = |at| {
                    arrow::compute::interleave(
                        &self
                            .sources
                            .iter()
                            .map(|source| source.batch.column(at).as_ref())
                            .collect_vec(),
                        &picks,
                    )
                };
                let mut columns: Vec<_> =
                    (0..self.schema.fields().len() - 1).map(column).try_collect()?;
                columns.push(Arc::new(Int64Array::from_iter_values(
                    picks.iter().map(|&(source, _)| source as i64 + 1),
                )));
                return Ok(Some((RecordBatch::try_new(Arc::clone(&self.schema), columns)?, self)));
            } else if let Some(batch) = source.batches.try_next().await? {
                (source.batch, source.next_row, self.due) = (batch, 0, Some(drawn));
            } else if self.stop == Stop::First {
                break;
            } else {
                self.weights[drawn] = 0.0;
            }
        }
        Ok(None)
    }
}
