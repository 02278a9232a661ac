//! The inference operator, which makes a call that reads audio run once per row.
//!
//! DataFusion evaluates a scalar function again for each field read from its result and for each
//! filter on it, a whole record batch at a time, with no way to stop. So [`LiftCalls`] moves each
//! call into a plan node of its own, which appends the result as a column. Its operator streams
//! rows to the workers ahead of need, and that is what lets a model batch across recordings.

mod call;
mod exec;
mod guards;
mod lift;
mod lifted;
mod node;
mod prune;
mod row;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use itertools::Itertools;

pub use self::call::Call;
use self::exec::InferenceExec;
pub use self::lift::LiftCalls;
pub use self::lifted::Lifted;
use self::node::Inference;
pub use self::prune::DropUnusedCalls;
pub use self::row::Row;
use crate::models::ModelId;
use crate::query::functions::Udf;

/// The checkpoints that an analysed `plan` runs.
pub fn models_in(plan: &LogicalPlan) -> Result<Vec<ModelId>> {
    let mut models = Vec::new();
    plan.apply_with_subqueries(|plan| {
        models.extend(Inference::of(plan).and_then(|node| node.call.model()).cloned());
        plan.apply_expressions(|expr| {
            expr.apply(|expr| {
                if let Some((function, arguments)) = Udf::in_expr(expr) {
                    models.extend(function.model(arguments)?);
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok(models.into_iter().unique().collect())
}

/// Whether an analysed `plan` reads more of some audio than its headers.
pub fn decodes_audio(plan: &LogicalPlan) -> Result<bool> {
    let search = plan.apply_with_subqueries(|plan| {
        match Inference::of(plan).and_then(|node| node.call.window()) {
            Some(_) => Ok(TreeNodeRecursion::Stop),
            None => Ok(TreeNodeRecursion::Continue),
        }
    });
    Ok(search? == TreeNodeRecursion::Stop)
}

/// DataFusion's planner, with [`InferenceExec`] added.
#[derive(Debug)]
pub struct Planner {
    /// The session's own, which keeps the plans that read no audio.
    pub other: Arc<dyn QueryPlanner + Send + Sync>,
}

struct PlanInference;

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let search = plan.apply_with_subqueries(|plan| {
            Ok(Inference::of(plan).map_or(TreeNodeRecursion::Continue, |_| TreeNodeRecursion::Stop))
        });
        if search? != TreeNodeRecursion::Stop {
            return self.other.create_physical_plan(plan, session).await;
        }
        DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(PlanInference)])
            .create_physical_plan(plan, session)
            .await
    }
}

#[async_trait]
impl ExtensionPlanner for PlanInference {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let Some(node) = node.as_any().downcast_ref::<Inference>() else { return Ok(None) };
        node.call.load()?;
        let audio = node.input.schema().index_of_column(&node.audio)?;
        Ok(Some(Arc::new(InferenceExec::new(
            Arc::clone(&inputs[0]),
            node.call.clone(),
            audio,
            &node.output,
        ))))
    }
}
