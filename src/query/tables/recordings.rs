//! A streaming table of the recordings in some shards, which reads only what a query uses.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use itertools::Itertools;

use crate::error::Result;
use crate::query::engine::Engine;
use crate::query::settings::Settings;
use crate::sources::Resolver;
use crate::sources::columns::{KEY, Projection, SHARD};
use crate::sources::layouts::{Corpus, Shard, Share};
use crate::sources::record::{Entry, Record, read_fitting};

/// Batches start small, so that the first rows come at once, and double up to the largest.
const FIRST_BATCH: usize = 16;
const LARGEST_BATCH: usize = 1024;
/// A batch ends at this much audio, so that what a scan has spooled is decoded before it is evicted.
const BATCH_BYTES: u64 = 64 << 20;

/// The table that `read_audio`, `read_webdataset` and `read_derived` give.
pub struct Recordings {
    shards: Vec<Arc<dyn Shard>>,
    share: Share,
    schema: SchemaRef,
    resolver: Arc<Resolver>,
}

impl Recordings {
    pub fn table(corpus: &Corpus, schema: SchemaRef, engine: &Engine) -> Arc<dyn TableProvider> {
        Arc::new(Self {
            shards: corpus.shards().cloned().collect(),
            share: Share::ALL,
            schema,
            resolver: Arc::clone(&engine.resolver),
        })
    }

    pub fn shards(&self) -> &[Arc<dyn Shard>] {
        &self.shards
    }

    /// A table with the columns of this one, and the recordings in that `share` of `shards`.
    #[cfg(feature = "cluster")]
    pub fn part(&self, shards: Vec<Arc<dyn Shard>>, share: Share) -> Arc<dyn TableProvider> {
        Arc::new(Self {
            shards,
            share,
            schema: self.schema(),
            resolver: Arc::clone(&self.resolver),
        })
    }

    /// The shards that pass `filters`. Only filters on the column `shard` alone are applied.
    pub fn shards_that_pass(
        &self,
        filters: &[Expr],
        session: &dyn Session,
    ) -> Result<Vec<Arc<dyn Shard>>> {
        let filters =
            filters.iter().filter(|filter| uses_only(filter, &[SHARD])).cloned().collect();
        KeyFilter::new(filters, self, session)?
            .apply(self.shards.clone(), |shard| (shard.name(), ""))
    }
}

impl std::fmt::Debug for Recordings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Recordings({} shards)", self.shards.len())
    }
}

fn uses_only(filter: &Expr, names: &[&str]) -> bool {
    !filter.is_volatile()
        && filter.column_refs().iter().all(|column| names.contains(&column.name()))
}

#[async_trait]
impl TableProvider for Recordings {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::{Exact, Unsupported};
        Ok(filters
            .iter()
            .map(|filter| if uses_only(filter, &[SHARD, KEY]) { Exact } else { Unsupported })
            .collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        columns: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let shards = self.shards_that_pass(filters, session)?;
        let on_keys =
            filters.iter().filter(|filter| !uses_only(filter, &[SHARD])).cloned().collect();
        let on_keys = KeyFilter::new(on_keys, self, session)?;

        let scan = Scan {
            shards: Vec::new(),
            share: self.share,
            projection: Projection::new(&self.schema, columns)?,
            on_keys,
            limit,
            resolver: Arc::clone(&self.resolver),
            settings: Settings::of(session.config_options()),
        };
        // A limit is met from the first shards alone.
        let count = match (limit, &shards[..]) {
            (None, [first, _, ..]) => {
                let fitting =
                    self.resolver.budget().page() as u64 / first.held_bytes(&self.resolver).max(1);
                session.config().target_partitions().min(shards.len()).min(fitting as usize).max(1)
            }
            _ => 1,
        };
        let partitions = (0..count).map(|first| {
            let shards = shards.iter().skip(first).step_by(count).cloned().collect();
            Arc::new(Scan { shards, ..scan.clone() }) as Arc<dyn PartitionStream>
        });
        Ok(Arc::new(StreamingTableExec::try_new(
            Arc::clone(&scan.projection.schema),
            partitions.collect(),
            None,
            [],
            false,
            limit,
        )?))
    }
}

/// A filter on `shard` and `key`, which are known before anything is read.
#[derive(Clone)]
struct KeyFilter {
    schema: SchemaRef,
    predicate: Option<Arc<dyn PhysicalExpr>>,
}

impl KeyFilter {
    fn new(
        filters: Vec<Expr>,
        table: &Recordings,
        session: &dyn Session,
    ) -> DataFusionResult<Self> {
        let schema = Arc::new(table.schema.project(&[0, 1])?);
        let plan = |filter| {
            session.create_physical_expr(filter, &DFSchema::try_from(Arc::clone(&schema))?)
        };
        Ok(Self { predicate: conjunction(filters).map(plan).transpose()?, schema })
    }

    fn apply<T>(&self, items: Vec<T>, identity: impl Fn(&T) -> (&str, &str)) -> Result<Vec<T>> {
        let Some(predicate) = &self.predicate else { return Ok(items) };
        let (shards, keys): (Vec<_>, Vec<_>) = items.iter().map(identity).unzip();
        let columns = [shards, keys].map(|column| Arc::new(StringArray::from(column)) as _);
        let verdicts = predicate
            .evaluate(&RecordBatch::try_new(Arc::clone(&self.schema), columns.into())?)?
            .into_array(items.len())?;
        Ok(items
            .into_iter()
            .zip(verdicts.as_boolean())
            .filter(|(_, passes)| *passes == Some(true))
            .map(|(item, _)| item)
            .collect())
    }
}

/// One partition of a scan of [`Recordings`].
#[derive(Clone)]
struct Scan {
    shards: Vec<Arc<dyn Shard>>,
    share: Share,
    projection: Projection,
    on_keys: KeyFilter,
    limit: Option<usize>,
    resolver: Arc<Resolver>,
    settings: Settings,
}

impl Scan {
    /// Gives `send` the batches, for as long as it takes them.
    fn run(&self, send: impl Fn(RecordBatch) -> bool, is_wanted: impl Fn() -> bool) -> Result<()> {
        let wanted = self.projection.wanted();
        let (mut left, mut batch_size) = (self.limit.unwrap_or(usize::MAX), FIRST_BATCH);
        for shard in &self.shards {
            let entries = shard.entries(&self.resolver, &wanted)?;
            let mut entries =
                entries.filter_ok(|entry| self.share.has(shard.as_ref(), entry)).peekable();
            while entries.peek().is_some() {
                let (mut bytes, mut held) = (0, 0);
                let has_room = |entry: &Result<Entry>| {
                    let Ok(entry) = entry else { return false };
                    bytes += entry.audio_bytes().unwrap_or(0);
                    held += entry.side_bytes(&wanted);
                    bytes < BATCH_BYTES && held < self.resolver.budget().buffer() as u64
                };
                let batch: Vec<Entry> = entries
                    .by_ref()
                    .take(batch_size)
                    .take_while_inclusive(has_room)
                    .try_collect()?;
                let (damage, batch): (Vec<_>, Vec<_>) =
                    batch.into_iter().partition(Entry::is_damage);
                let batch = self.on_keys.apply(
                    batch.into_iter().map(|entry| (shard.name(), entry)).collect(),
                    |(shard, entry)| (shard, &entry.key),
                )?;
                let batch = batch.into_iter().map(|(_, entry)| entry).take(left).collect_vec();

                let (mut unread, room) = (&batch[..], self.resolver.budget().buffer());
                while !unread.is_empty() {
                    let records =
                        read_fitting(unread, shard.name(), &wanted, &self.resolver, room)?;
                    records.iter().try_for_each(|record| self.report(record))?;
                    (unread, left) = (&unread[records.len()..], left - records.len());
                    if !send(self.projection.batch(&records)?) {
                        return Ok(());
                    }
                }
                damage
                    .into_iter()
                    .filter_map(|entry| entry.error)
                    .try_for_each(|error| self.settings.tolerate(error))?;
                if left == 0 || !is_wanted() {
                    return Ok(());
                }
                batch_size = LARGEST_BATCH.min(2 * batch_size);
            }
        }
        Ok(())
    }

    /// Reports the error of `record`, if it has one. In a job, a bad row that is joined to a recording
    /// by its shard and key fails that recording.
    fn report(&self, record: &Record) -> Result<()> {
        let Some(error) = &record.error else { return Ok(()) };
        match &self.settings.observer {
            Some(observer) if observer.fail(&record.shard, &record.key, error) => Ok(()),
            _ => self.settings.tolerate(error.clone()),
        }
    }
}

impl PartitionStream for Scan {
    fn schema(&self) -> &SchemaRef {
        &self.projection.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStream::builder(Arc::clone(self.schema()), 1);
        let (scan, batches) = (self.clone(), stream.tx());
        stream.spawn_blocking(move || {
            Ok(scan
                .run(|batch| batches.blocking_send(Ok(batch)).is_ok(), || !batches.is_closed())?)
        });
        stream.build()
    }
}

impl std::fmt::Debug for Scan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Scan({} shards)", self.shards.len())
    }
}
