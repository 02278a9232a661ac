//! Whether a plan treats each recording on its own, so that it can be run part by part.

use std::any::Any;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, JoinType};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::{Distinct, Expr, Join, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::unnest::UnnestExec;

use crate::error::Result;
use crate::sources::columns::{KEY, SHARD};
use crate::sources::layouts::audio_rank;

/// The table that a recipe reads.
pub const RECORDINGS: &str = "recordings";

pub enum Lineage {
    /// The rows do not come from `recordings`.
    Unrelated,
    /// Each row comes from one recording.
    Separate(Identity),
    /// Rows depend on several recordings, because of the operation named.
    Combined(&'static str),
}

/// The positions of the columns that hold the recording's shard, and of those that hold its key.
#[derive(Clone, Default)]
pub struct Identity {
    pub shard: BTreeSet<usize>,
    pub key: BTreeSet<usize>,
}

impl Identity {
    /// The identity after an operator whose nth column is a copy of the input column `sources[n]`, if of any.
    fn through(&self, sources: impl IntoIterator<Item = Option<usize>>) -> Self {
        let sources: Vec<_> = sources.into_iter().collect();
        let follow = |old: &BTreeSet<usize>| {
            (0..sources.len()).filter(|&n| sources[n].is_some_and(|at| old.contains(&at))).collect()
        };
        Self { shard: follow(&self.shard), key: follow(&self.key) }
    }

    fn through_exprs(&self, exprs: &[Expr], schema: &DFSchema) -> Self {
        self.through(exprs.iter().map(|expr| position(expr, schema)))
    }

    fn is_complete(&self) -> bool {
        !self.shard.is_empty() && !self.key.is_empty()
    }

    fn shifted(&self, by: usize) -> Self {
        let shift = |set: &BTreeSet<usize>| set.iter().map(|at| at + by).collect();
        Self { shard: shift(&self.shard), key: shift(&self.key) }
    }
}

/// The column that `expr` is, under any name and any flavour of string.
fn position(expr: &Expr, schema: &DFSchema) -> Option<usize> {
    match expr {
        Expr::Column(column) => schema.maybe_index_of_column(column),
        Expr::Alias(alias) => position(&alias.expr, schema),
        Expr::Cast(cast) if cast.field.data_type().is_string() => position(&cast.expr, schema),
        _ => None,
    }
}

/// Finds which recordings the rows of `plan` come from. `plan` must be optimized, which turns join
/// conditions into keys and most subqueries into joins.
pub fn trace(plan: &LogicalPlan) -> Lineage {
    use Lineage::{Combined, Separate, Unrelated};

    let mut in_subquery = false;
    let _ = plan.apply_subqueries(|subquery| {
        in_subquery |= !matches!(trace(subquery), Unrelated);
        Ok(TreeNodeRecursion::Continue)
    });
    let inputs: Vec<Lineage> = match plan {
        _ if in_subquery => return Combined("a subquery"),
        LogicalPlan::Subquery(subquery) => return trace(&subquery.subquery),
        LogicalPlan::TableScan(scan) if scan.table_name.table() == RECORDINGS => {
            let named = |name| {
                scan.projected_schema.index_of_column_by_name(None, name).into_iter().collect()
            };
            return Separate(Identity { shard: named(SHARD), key: named(KEY) });
        }
        _ => plan.inputs().into_iter().map(trace).collect(),
    };
    if let Some(&Combined(why)) = inputs.iter().find(|input| matches!(input, Combined(_))) {
        return Combined(why);
    }
    let Some(identity) = inputs
        .iter()
        .find_map(|input| if let Separate(identity) = input { Some(identity) } else { None })
    else {
        return Unrelated;
    };
    let schema = plan.inputs()[0].schema();
    let is_grouped = |exprs: &[Expr]| identity.through_exprs(exprs, schema).is_complete();
    let per_recording = |expr: &Expr| matches!(expr.clone().unalias(), Expr::WindowFunction(window) if is_grouped(&window.params.partition_by));
    match plan {
        LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Extension(_) => {
            Separate(identity.clone())
        }
        LogicalPlan::Projection(projection) => {
            Separate(identity.through_exprs(&projection.expr, schema))
        }
        LogicalPlan::Unnest(unnest) => {
            Separate(identity.through(unnest.dependency_indices.iter().copied().map(Some)))
        }
        LogicalPlan::Aggregate(aggregate) if is_grouped(&aggregate.group_expr) => {
            Separate(identity.through_exprs(&aggregate.group_expr, schema))
        }
        LogicalPlan::Aggregate(_) => Combined("an aggregate that is not grouped by shard and key"),
        LogicalPlan::Window(window) if window.window_expr.iter().all(per_recording) => {
            Separate(identity.clone())
        }
        LogicalPlan::Window(_) => Combined("a window that is not partitioned by shard and key"),
        LogicalPlan::Distinct(Distinct::All(_)) if identity.is_complete() => {
            Separate(identity.clone())
        }
        LogicalPlan::Join(join) => trace_join(join, &inputs[0], &inputs[1]),
        LogicalPlan::Union(_) => {
            inputs.iter().fold(Separate(identity.clone()), |all, input| match (all, input) {
                (Separate(a), Separate(b)) => {
                    Separate(Identity { shard: &a.shard & &b.shard, key: &a.key & &b.key })
                }
                _ => Combined("a UNION with other rows"),
            })
        }
        LogicalPlan::Sort(_) => Combined("ORDER BY"),
        LogicalPlan::Limit(_) => Combined("LIMIT"),
        _ => Combined("an operation over all rows"),
    }
}

/// A maximal subtree of a plan that reads other tables and not `recordings`.
pub struct SideInput {
    pub plan: LogicalPlan,
    /// The expression that joins its rows to a recording's key, if there is one.
    pub key: Option<Expr>,
}

/// The side inputs of `plan`, which must be optimized.
pub fn side_inputs(plan: &LogicalPlan) -> Vec<SideInput> {
    let mut found = Vec::new();
    let _ = plan.apply_subqueries(|subquery| {
        found.extend(subquery.inputs().into_iter().flat_map(side_inputs));
        Ok(TreeNodeRecursion::Continue)
    });
    if let Lineage::Unrelated = trace(plan) {
        let has_table = plan.exists(|plan| Ok(matches!(plan, LogicalPlan::TableScan(_))));
        return match has_table {
            Ok(true) => vec![SideInput { plan: plan.clone(), key: None }],
            _ => found,
        };
    }
    for (side, input) in plan.inputs().into_iter().enumerate() {
        let key = match (plan, trace(input)) {
            (LogicalPlan::Join(join), Lineage::Unrelated) => joined_to_key(join, side),
            _ => None,
        };
        found.extend(side_inputs(input).into_iter().map(|found| SideInput {
            key: found.key.or(key.clone().filter(|_| found.plan == *input)),
            ..found
        }));
    }
    found
}

/// The local audio files that `plan` names in its constants, such as a reference voice.
pub fn named_audio(plan: &LogicalPlan) -> Result<Vec<String>> {
    let is_audio_file = |text: &&str| audio_rank(text).is_some() && Path::new(text).is_file();
    let mut paths = Vec::new();
    plan.apply_with_subqueries(|plan| {
        plan.apply_expressions(|expr| {
            expr.apply(|expr| {
                let text = expr.as_literal().and_then(|value| value.try_as_str()).flatten();
                paths.extend(text.filter(is_audio_file).map(String::from));
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok(paths)
}

/// The expression over one `side` of `join` that must equal the key of the recording on the other.
fn joined_to_key(join: &Join, side: usize) -> Option<Expr> {
    let other = [&join.right, &join.left][side];
    let Lineage::Separate(identity) = trace(other) else { return None };
    let mut pairs =
        join.on.iter().map(|(left, right)| if side == 0 { (left, right) } else { (right, left) });
    let is_key = |expr| position(expr, other.schema()).is_some_and(|at| identity.key.contains(&at));
    pairs.find(|(_, theirs)| is_key(theirs)).map(|(own, _)| own.clone())
}

/// For each scan in `plan` of the recordings, whose `schema` this is: whether the rows keep its order.
pub fn scans(plan: &dyn ExecutionPlan, schema: &SchemaRef) -> Vec<bool> {
    let source =
        plan.downcast_ref::<DataSourceExec>().map(|scan| scan.data_source().as_ref() as &dyn Any);
    if let Some(memory) = source.and_then(|source| source.downcast_ref::<MemorySourceConfig>()) {
        return Vec::from_iter(Arc::ptr_eq(&memory.original_schema(), schema).then_some(true));
    }
    // `unnest` keeps the order, but does not report that in `maintains_input_order`.
    let keeps =
        plan.maintains_input_order().into_iter().map(|keeps| keeps || plan.is::<UnnestExec>());
    let below = plan.children().into_iter().map(|child| scans(child.as_ref(), schema));
    below
        .zip(keeps)
        .flat_map(|(scans, keeps)| scans.into_iter().map(move |kept| kept && keeps))
        .collect()
}

fn trace_join(join: &Join, left: &Lineage, right: &Lineage) -> Lineage {
    use JoinType::{
        Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightMark, RightSemi,
    };
    use Lineage::{Combined, Separate, Unrelated};

    let left_width = join.left.schema().fields().len();
    if let (Separate(left), Separate(right)) = (left, right) {
        let (left_keys, right_keys): (Vec<_>, Vec<_>) = join.on.iter().cloned().unzip();
        let (a, b) = (
            left.through_exprs(&left_keys, join.left.schema()),
            right.through_exprs(&right_keys, join.right.schema()),
        );
        if a.shard.is_disjoint(&b.shard) || a.key.is_disjoint(&b.key) {
            return Combined("a join that is not on shard and key");
        }
    }
    match (join.join_type, left, right) {
        (Inner, Separate(left), Separate(right)) => {
            let right = right.shifted(left_width);
            Separate(Identity { shard: &left.shard | &right.shard, key: &left.key | &right.key })
        }
        (
            Inner | Left | LeftSemi | LeftAnti | LeftMark,
            Separate(left),
            Separate(_) | Unrelated,
        ) => Separate(left.clone()),
        (Inner | Right, Separate(_) | Unrelated, Separate(right)) => {
            Separate(right.shifted(left_width))
        }
        (RightSemi | RightAnti | RightMark, Separate(_) | Unrelated, Separate(right)) => {
            Separate(right.clone())
        }
        _ => Combined("a join that keeps rows of no recording"),
    }
}
