//! Rewriting the operators that are right in one process, and wrong once Ballista divides or sends them.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use datafusion::common::JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::memory::LazyMemoryExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};

type Plan = Arc<dyn ExecutionPlan>;

pub fn rewrite_for_ballista(plan: Plan) -> Result<Plan> {
    let rewrite = |plan: Plan| {
        if shares_matches(plan.as_ref()) {
            let [left, right] = [0, 1].map(|side| Arc::clone(plan.children()[side]));
            // The scheduler would take the merge out again, but for a limit that needs it.
            let right = GlobalLimitExec::new(Arc::new(CoalescePartitionsExec::new(right)), 0, None);
            return replace_children_if_necessary(plan, vec![left, Arc::new(right)])
                .map(Transformed::yes);
        }
        let Some(wider) = with_a_column(plan.as_ref())? else { return Ok(Transformed::no(plan)) };
        Ok(Transformed::yes(
            Arc::new(ProjectionExec::try_new(Vec::<ProjectionExpr>::new(), wider)?) as _,
        ))
    };
    plan.transform_up(rewrite).data()
}

/// Whether it is a join whose partitions note in shared memory which rows of its left side have
/// matched. Ballista would run those in different processes:
/// <https://github.com/apache/datafusion-ballista/issues/1055>.
fn shares_matches(plan: &dyn ExecutionPlan) -> bool {
    let looped = plan.downcast_ref::<NestedLoopJoinExec>().map(NestedLoopJoinExec::join_type);
    let hashed = plan
        .downcast_ref::<HashJoinExec>()
        .filter(|join| *join.partition_mode() == PartitionMode::CollectLeft);
    matches!(
        looped.or(hashed.map(HashJoinExec::join_type)),
        Some(Left | Full | LeftSemi | LeftAnti | LeftMark)
    )
}

/// A source of rows without columns does not survive serialization. This gives one of as many rows,
/// with a column.
fn with_a_column(plan: &dyn ExecutionPlan) -> Result<Option<Plan>> {
    if !plan.schema().fields().is_empty() {
        return Ok(None);
    }
    if plan.is::<PlaceholderRowExec>() {
        let row = RecordBatch::try_from_iter([(
            "row",
            Arc::new(BooleanArray::from(vec![true])) as ArrayRef,
        )])?;
        let schema = row.schema();
        return Ok(Some(MemorySourceConfig::try_new_exec(&[vec![row]], schema, None)?));
    }
    let Some(series) = plan.downcast_ref::<LazyMemoryExec>() else { return Ok(None) };
    let fresh = series.generators()[0].read().reset_state();
    let Some(first) = fresh.write().generate_next_batch()? else { return Ok(None) };
    Ok(Some(Arc::new(LazyMemoryExec::try_new(first.schema(), series.generators().clone())?)))
}
