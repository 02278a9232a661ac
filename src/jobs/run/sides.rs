//! What a recipe reads beside `recordings`, such as an RTTM, hashed so that a rerun sees it change.

use std::collections::HashMap;
use std::fs::File;
use std::hash::Hasher;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use itertools::Itertools;
use tokio::runtime::Handle;
use twox_hash::XxHash3_64;

use super::plan::BoundRecipe;
use crate::error::{Error, Result};
use crate::files::checksum;
use crate::jobs::log::Hash;
use crate::jobs::recipe::lineage::{SideInput, named_audio, side_inputs};
use crate::query::{Event, Observer, Recordings};
use crate::sources::reference::AudioRef;

/// The side inputs for one shard. Their rows are read at most once, when a hash is first needed.
pub struct SideInputs {
    context: SessionContext,
    inputs: Vec<SideInput>,
    /// A hash of the audio files that the recipe names.
    files: u64,
    hashes: Option<Option<RowHashes>>,
}

/// Hashes of the side inputs' rows. Each is a sum over rows, so that their order does not count.
#[derive(Default)]
struct RowHashes {
    /// The hash of the rows that any recording may be joined to.
    shared: u64,
    /// The hashes of the rows that are joined by key, indexed by a hash of the key.
    by_key: HashMap<u64, u64>,
}

impl SideInputs {
    /// The side inputs for `shard`, or `None` if they cannot be found. The recordings that need them
    /// report why.
    pub fn find(query: &BoundRecipe, shard: &str) -> Option<Self> {
        let find = async {
            let (context, plan) = query.plan(&[], &[shard], Some(Arc::new(IgnoreEvents))).await?;
            let mut sums =
                named_audio(&plan)?.into_iter().map(|path| File::open(path).and_then(checksum));
            let files =
                sums.fold_ok(0, |all: u64, (_, sum)| all.rotate_left(16) ^ u64::from(sum))?;
            let inputs = side_inputs(&context.state().optimize(&plan)?);
            Ok::<_, Error>(Self { context, inputs, files, hashes: None })
        };
        Handle::current().block_on(find).ok()
    }

    /// A hash that changes whenever a row of the side inputs may have. For shards it needs only their listing.
    pub fn stamp(&mut self) -> Option<u64> {
        let mut stamp = Some(self.files);
        for input in &self.inputs {
            let _ = input.plan.apply_with_subqueries(|plan| {
                if let LogicalPlan::TableScan(scan) = plan {
                    let table = source_as_provider(&scan.source)?;
                    let shards = table.downcast_ref::<Recordings>().map(Recordings::shards);
                    let add = |all: u64| {
                        shards?
                            .iter()
                            .try_fold(all, |all, shard| Some(all.rotate_left(1) ^ shard.stamp()?))
                    };
                    stamp = stamp.and_then(add);
                }
                Ok(TreeNodeRecursion::Continue)
            });
        }
        stamp.or_else(|| {
            let RowHashes { shared, by_key } = self.hashes()?;
            Some(by_key.values().fold(*shared, |all, &rows| all.wrapping_add(rows)))
        })
    }

    /// A hash of all rows that can affect the recording `key`.
    pub fn hash(&mut self, key: &str) -> Option<Hash> {
        let RowHashes { shared, by_key } = self.hashes()?;
        let own = by_key.get(&XxHash3_64::oneshot(key.as_bytes())).copied().unwrap_or(0);
        Some(Hash(shared.wrapping_add(own)))
    }

    fn hashes(&mut self) -> Option<&RowHashes> {
        let read = async {
            let mut hashes = RowHashes { shared: self.files, ..RowHashes::default() };
            for (seed, SideInput { plan, key }) in (0..).zip(&self.inputs) {
                let columns = plan.schema().columns().into_iter().map(Expr::Column);
                let with_key = columns.chain(key.clone().map(|key| key.alias("__key")));
                let plan = LogicalPlanBuilder::from(plan.clone()).project(with_key)?.build()?;
                let state = self.context.state();
                let plan = state.query_planner().create_physical_plan(&plan, &state).await?;
                let mut batches = execute_stream(plan, self.context.task_ctx())?;
                while let Some(batch) = batches.try_next().await? {
                    hashes.add(&batch, key.is_some(), seed)?;
                }
            }
            Ok::<_, Error>(hashes)
        };
        self.hashes.get_or_insert_with(|| Handle::current().block_on(read).ok()).as_ref()
    }
}

impl RowHashes {
    /// Adds the rows of `batch`. If it `has_key`, the join key is its last column.
    fn add(&mut self, batch: &RecordBatch, has_key: bool, seed: u64) -> Result<()> {
        let options = FormatOptions::new().with_null("\u{1}");
        let columns: Vec<_> = batch
            .columns()
            .iter()
            .map(|column| ArrayFormatter::try_new(column, &options))
            .try_collect()?;
        let keys = batch
            .columns()
            .last()
            .filter(|_| has_key)
            .map(|keys| cast(keys, &DataType::Utf8))
            .transpose()?;
        let mut keys = keys.iter().flat_map(|keys| keys.as_string::<i32>());
        for row in 0..batch.num_rows() {
            let mut hasher = XxHash3_64::with_seed(seed);
            hasher.write(columns.iter().map(|column| column.value(row)).join("\0").as_bytes());
            let sum = match keys.next().flatten() {
                Some(key) => self.by_key.entry(XxHash3_64::oneshot(key.as_bytes())).or_default(),
                None => &mut self.shared,
            };
            *sum = sum.wrapping_add(hasher.finish());
        }
        Ok(())
    }
}

/// An observer that ignores errors. A fault in a side input is reported when the recipe itself reads it.
#[derive(Debug)]
struct IgnoreEvents;

impl Observer for IgnoreEvents {
    fn observe(&self, _: &AudioRef, _: Event<'_>) -> bool {
        true
    }

    fn recall(&self, _: &AudioRef, _: u128) -> Option<ArrayRef> {
        None
    }

    fn fail(&self, _: &str, _: &str, _: &Error) -> bool {
        true
    }
}
