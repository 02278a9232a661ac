//! The optimizer rule that removes calls whose results nothing reads.

use std::collections::HashSet;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use super::node::Inference;

#[derive(Debug)]
pub struct DropUnusedCalls;

impl OptimizerRule for DropUnusedCalls {
    fn name(&self) -> &str {
        "drop_unused_audio_calls"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        // A result's name is unique, so a plan that nowhere mentions it does not use it.
        let mut mentioned = HashSet::new();
        plan.apply_with_subqueries(|plan| {
            mentioned.extend(plan.all_out_ref_exprs().iter().map(|outer| outer.qualified_name().1));
            plan.apply_expressions(|expr| {
                mentioned.extend(expr.column_refs().into_iter().map(|column| column.name.clone()));
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
        let mut dropped = false;
        let plan = plan.transform_up_with_subqueries(|plan| match Inference::of(&plan) {
            Some(node) if !mentioned.contains(&node.output) => {
                dropped = true;
                Ok(Transformed::yes(node.input.clone()))
            }
            _ if dropped => plan.recompute_schema().map(Transformed::yes),
            _ => Ok(Transformed::no(plan)),
        })?;
        if !dropped {
            return Ok(plan);
        }
        // The dropped calls' arguments may have been the only readers of other calls.
        let narrowed = OptimizeProjections::new().rewrite(plan.data, config)?.data;
        Ok(Transformed::yes(self.rewrite(narrowed, config)?.data))
    }
}
