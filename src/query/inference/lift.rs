//! The analyzer rule that moves each call that reads audio into an [`Inference`] node.
//!
//! The plan is rewritten from its leaves up. A result stays a column for as long as rows keep their
//! identity, so the same call in WHERE, SELECT and ORDER BY is made once. Columns that nothing ends
//! up using are left for the optimizer to remove.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, JoinType, internal_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, disjunction, split_conjunction_owned};
use datafusion::logical_expr::{Distinct, Expr, Filter, Join, LogicalPlan, Projection, lit, when};
use datafusion::optimizer::AnalyzerRule;
use itertools::Itertools;

use super::guards::{Occurrence, has_call, occurrences};
use super::node::Inference;
use crate::query::options::constant;
use crate::query::settings::Settings;
use crate::query::udf::Call;
use crate::query::udf::Row;
use crate::query::udf::Udf;

#[derive(Debug)]
pub struct LiftCalls;

impl AnalyzerRule for LiftCalls {
    fn name(&self) -> &str {
        "lift_audio_calls"
    }

    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        let mut lifter = Lifter { settings: Settings::of(config), nodes: 0 };
        let mut any_call = false;
        // Every function's options are checked here, so that a wrong one is refused before any work.
        plan.apply_with_subqueries(|plan| {
            lifter.nodes += usize::from(Inference::of(plan).is_some());
            plan.apply_expressions(|expr| {
                expr.apply(|expr| {
                    any_call |= lifter.bind(expr)?.is_some();
                    Ok(TreeNodeRecursion::Continue)
                })
            })
        })?;
        let plan = if any_call { lifter.close(plan)? } else { plan };

        let mut readers = Vec::new();
        plan.apply_with_subqueries(|plan| {
            let call = Inference::of(plan).map(|node| node.call.clone());
            readers.extend(call.filter(|call| call.window().is_some()));
            Ok(TreeNodeRecursion::Continue)
        })?;
        if let [only] = &readers[..] {
            only.read_alone();
        }
        Ok(plan)
    }
}

/// A rewritten plan, which may have more columns than the original.
struct Rewritten {
    plan: LogicalPlan,
    /// Calls, in terms of this plan's columns, and the columns that already hold their results.
    known: Vec<(Expr, Column)>,
}

/// A call with its constant options, and the names and values of those that come from columns.
struct Bound {
    call: Call,
    per_row: Vec<Expr>,
}

struct Lifter {
    settings: Settings,
    nodes: usize,
}

impl Lifter {
    /// Rewrites `plan`, and keeps its schema.
    fn close(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let schema = Arc::clone(plan.schema());
        let plan = self.rewrite(plan)?.plan;
        if plan.schema().fields().len() == schema.fields().len() {
            return Ok(plan);
        }
        project(plan, schema.columns().into_iter().map(Expr::Column).collect())
    }

    fn rewrite(&mut self, plan: LogicalPlan) -> Result<Rewritten> {
        let plan = plan.map_subqueries(|subquery| self.close(subquery).map(Transformed::yes))?.data;
        match &plan {
            LogicalPlan::Projection(projection) => {
                let mut input = self.rewrite(LogicalPlan::clone(&projection.input))?;
                let mut exprs = self.lift(&plan, plan.expressions(), &mut input)?;
                exprs.extend(input.known.iter().map(|(_, result)| Expr::Column(result.clone())));
                let sources =
                    exprs.iter().map(|expr| expr.clone().unalias().try_as_col().cloned()).collect();
                Ok(renamed(project(input.plan, exprs)?, sources, input.known))
            }
            LogicalPlan::SubqueryAlias(alias) => {
                let input = self.rewrite(LogicalPlan::clone(&alias.input))?;
                let sources = input.plan.schema().columns().into_iter().map(Some).collect();
                Ok(renamed(
                    plan.with_new_exprs(Vec::new(), vec![input.plan])?,
                    sources,
                    input.known,
                ))
            }
            LogicalPlan::Filter(_)
            | LogicalPlan::Sort(_)
            | LogicalPlan::Limit(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::Aggregate(_)
            | LogicalPlan::Distinct(Distinct::On(_)) => {
                let mut input = self.rewrite(plan.inputs()[0].clone())?;
                let exprs = self.lift(&plan, plan.expressions(), &mut input)?;
                if matches!(plan, LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_)) {
                    input.known.clear();
                }
                Ok(Rewritten {
                    plan: plan.with_new_exprs(exprs, vec![input.plan])?,
                    known: input.known,
                })
            }
            LogicalPlan::Join(join) => self.rewrite_join(&plan, join),
            _ => {
                let plan = plan.map_children(|child| self.close(child).map(Transformed::yes))?.data;
                Ok(Rewritten { plan, known: Vec::new() })
            }
        }
    }

    /// A call on one side's columns goes under the join, where it is made per row and not per pair.
    fn rewrite_join(&mut self, plan: &LogicalPlan, join: &Join) -> Result<Rewritten> {
        let mut left = self.rewrite(LogicalPlan::clone(&join.left))?;
        let mut right = self.rewrite(LogicalPlan::clone(&join.right))?;
        let exprs = self.lift(plan, plan.expressions(), &mut left)?;
        let exprs = self.lift(plan, exprs, &mut right)?;
        let known = match join.join_type {
            JoinType::Inner => [left.known, right.known].concat(),
            JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti => left.known,
            JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => right.known,
            _ => Vec::new(),
        };
        let mut joined =
            Rewritten { plan: plan.with_new_exprs(exprs, vec![left.plan, right.plan])?, known };

        // A call on both sides' columns can go above an inner join.
        if let LogicalPlan::Join(join @ Join { join_type: JoinType::Inner, .. }) = &mut joined.plan
        {
            let conditions = join.filter.take().map(split_conjunction_owned).unwrap_or_default();
            let (above, within): (Vec<_>, Vec<_>) = conditions.into_iter().partition(has_call);
            join.filter = conjunction(within);
            if let Some(predicate) = conjunction(self.lift(plan, above, &mut joined)?) {
                joined.plan =
                    LogicalPlan::Filter(Filter::try_new(predicate, Arc::new(joined.plan))?);
            }
        }
        Ok(joined)
    }

    /// Adds a node to `input` for each call in `exprs` that it has the columns for, and gives `exprs`
    /// with the results in place of the calls. They belong to `owner`.
    fn lift(
        &mut self,
        owner: &LogicalPlan,
        mut exprs: Vec<Expr>,
        input: &mut Rewritten,
    ) -> Result<Vec<Expr>> {
        exprs = replace(owner, exprs, &input.known)?;
        while let Some((Occurrence { call: expr, guard }, Bound { call, per_row })) =
            self.next_call(owner, &exprs, input.plan.schema())?
        {
            let Expr::ScalarFunction(function) = &expr else {
                return Err(internal_datafusion_err!("{expr} is not a call"));
            };
            self.nodes += 1;
            let (argument, output) =
                (format!("__argument_{}", self.nodes), format!("__{}_{}", call.name(), self.nodes));
            let is_for_all_rows = guard.is_none() && !expr.is_volatile();
            // A NULL argument costs nothing, which is how rows that do not need the call skip it.
            let audio = match guard {
                Some(guard) => when(guard, function.args[0].clone()).end()?,
                None => function.args[0].clone(),
            };
            let (below, audio) = match Row::expr(audio, per_row) {
                Expr::Column(column) => (input.plan.clone(), column),
                computed => {
                    let passed = input.plan.schema().columns().into_iter().map(Expr::Column);
                    (
                        project(
                            input.plan.clone(),
                            passed.chain([computed.alias(&argument)]).collect(),
                        )?,
                        Column::new_unqualified(argument),
                    )
                }
            };
            let lifted = (expr, Column::new_unqualified(&output));
            input.plan = Inference::new(below, call, audio, output)?.into_plan();
            exprs = replace(owner, exprs, std::slice::from_ref(&lifted))?;
            input.known.extend(is_for_all_rows.then_some(lifted));
        }
        Ok(exprs)
    }

    /// The call to lift next, with the condition that covers all of its occurrences.
    fn next_call(
        &self,
        owner: &LogicalPlan,
        exprs: &[Expr],
        schema: &DFSchema,
    ) -> Result<Option<(Occurrence, Bound)>> {
        let is_available = |expr: &Expr| {
            !expr.contains_outer()
                && expr.column_refs().iter().all(|column| schema.has_column(column))
        };
        let found: Vec<Occurrence> =
            occurrences(exprs)?.into_iter().filter(|found| is_available(&found.call)).collect();
        let mut candidates = Vec::new();
        for expr in found.iter().map(|found| &found.call).unique() {
            let guards: Option<Vec<Expr>> = found
                .iter()
                .filter(|found| found.call == *expr)
                .map(|found| found.guard.clone())
                .collect();
            let guard = guards.and_then(|guards| disjunction(guards.into_iter().unique()));
            let guard = guard.filter(|guard| is_available(guard) && !guard.is_volatile());
            let must_wait = guard.as_ref().is_some_and(has_call);
            let bound = self
                .bind(expr)?
                .ok_or_else(|| internal_datafusion_err!("{expr} reads no audio"))?;
            // Under a filter, cheap calls go first, to spare the models rows. Elsewhere the models
            // do, because what they decode answers the cheap ones.
            let goes_late = bound.call.runs_model() == matches!(owner, LogicalPlan::Filter(_));
            candidates.push((
                (must_wait, goes_late),
                Occurrence { call: expr.clone(), guard: guard.filter(|_| !must_wait) },
                bound,
            ));
        }
        Ok(candidates
            .into_iter()
            .min_by_key(|(rank, ..)| *rank)
            .map(|(_, occurrence, bound)| (occurrence, bound)))
    }

    fn bind(&self, expr: &Expr) -> Result<Option<Bound>> {
        let Some((function, arguments)) = Udf::in_expr(expr) else { return Ok(None) };
        // CREATE TABLE AS analyses its plan again after optimising it. Options that two calls share
        // have been checked by then, and made a column.
        if !function.reads_audio()
            && function.constants_in(arguments).iter().any(is_common_subexpression)
        {
            return Ok(None);
        }
        let (mut constants, mut per_row) = (Vec::new(), function.second_argument(arguments));
        for mut options in function.constants_in(arguments).iter().cloned() {
            let varies =
                |value: &mut Expr| constant(value).map(|fixed| *value = lit(fixed)).is_none();
            per_row.extend(function.take_per_row(&mut options, varies));
            constants.push(constant(&options).ok_or_else(|| function.not_constant())?);
        }
        Ok(function.bind(&constants, &self.settings)?.map(|call| Bound { call, per_row }))
    }
}

/// Whether `expr` is a column that DataFusion's optimizer has made of a repeated expression.
fn is_common_subexpression(expr: &Expr) -> bool {
    let column = expr.clone().unalias();
    column.try_as_col().is_some_and(|column| column.name.starts_with("__common_expr_"))
}

fn project(input: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    Projection::try_new(exprs, Arc::new(input)).map(LogicalPlan::Projection)
}

/// Puts columns in place of `known` calls, and keeps the names that `owner` gives its columns.
fn replace(owner: &LogicalPlan, exprs: Vec<Expr>, known: &[(Expr, Column)]) -> Result<Vec<Expr>> {
    let names = NamePreserver::new(owner);
    let replace_in = |expr: Expr| {
        let name = names.save(&expr);
        let replaced =
            expr.transform_up(|expr| match known.iter().find(|(call, _)| *call == expr) {
                Some((_, result)) => Ok(Transformed::yes(Expr::Column(result.clone()))),
                None => Ok(Transformed::no(expr)),
            })?;
        Ok(replaced.update_data(|expr| name.restore(expr)))
    };
    // A grouping set has no name; its members do.
    let replace_one = |expr: Expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(replace_in),
        _ => replace_in(expr),
    };
    exprs.into_iter().map(|expr| Ok(replace_one(expr)?.data)).collect()
}

/// Carries `known` through `plan`, whose nth column is its input's `sources[n]` if it is any.
fn renamed(
    plan: LogicalPlan,
    sources: Vec<Option<Column>>,
    known: Vec<(Expr, Column)>,
) -> Rewritten {
    let names: HashMap<Column, Column> = sources
        .into_iter()
        .zip(plan.schema().columns())
        .filter_map(|(source, name)| Some((source?, name)))
        .collect();
    let rename = |(call, result): (Expr, Column)| {
        if !call.column_refs().iter().all(|column| names.contains_key(column)) {
            return None;
        }
        let call = call.transform_up(|expr| match expr {
            Expr::Column(column) => Ok(Transformed::yes(Expr::Column(names[&column].clone()))),
            other => Ok(Transformed::no(other)),
        });
        Some((call.ok()?.data, names.get(&result)?.clone()))
    };
    Rewritten { known: known.into_iter().filter_map(rename).collect(), plan }
}
