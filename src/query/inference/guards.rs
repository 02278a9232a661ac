//! Finding the calls in an expression, each with the condition under which SQL evaluates it.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::conjunction;

use crate::query::udf::Udf;

/// A call with no other call in its arguments.
pub struct Occurrence {
    pub call: Expr,
    /// The rows that need it, or `None` for all.
    pub guard: Option<Expr>,
}

pub fn is_call(expr: &Expr) -> bool {
    Udf::in_expr(expr).is_some_and(|(function, _)| function.reads_audio())
}

pub fn has_call(expr: &Expr) -> bool {
    expr.exists(|expr| Ok(is_call(expr))).unwrap_or(false)
}

/// The innermost calls of `exprs`, in the order of evaluation.
pub fn occurrences(exprs: &[Expr]) -> Result<Vec<Occurrence>> {
    let mut found = Vec::new();
    exprs.iter().try_for_each(|expr| visit(expr, &[], &mut found))?;
    Ok(found)
}

fn visit(expr: &Expr, conditions: &[Expr], found: &mut Vec<Occurrence>) -> Result<()> {
    let and = |conditions: &[Expr], more: Expr| [conditions, &[more]].concat();
    match expr {
        Expr::ScalarFunction(call) if is_call(expr) && !call.args.iter().any(has_call) => {
            found.push(Occurrence {
                call: expr.clone(),
                guard: conjunction(conditions.iter().cloned()),
            });
        }
        Expr::Case(case) => {
            let mut reached = conditions.to_vec();
            case.expr.iter().try_for_each(|operand| visit(operand, conditions, found))?;
            for (when, then) in &case.when_then_expr {
                visit(when, &reached, found)?;
                let test = case
                    .expr
                    .iter()
                    .fold(*when.clone(), |when, operand| Expr::eq(*operand.clone(), when));
                visit(then, &and(&reached, test.clone().is_true()), found)?;
                reached.push(test.is_not_true());
            }
            case.else_expr.iter().try_for_each(|otherwise| visit(otherwise, &reached, found))?;
        }
        Expr::ScalarFunction(call) if matches!(call.name(), "coalesce" | "nvl") => {
            let mut reached = conditions.to_vec();
            for argument in &call.args {
                visit(argument, &reached, found)?;
                reached.push(argument.clone().is_null());
            }
        }
        Expr::AggregateFunction(aggregate) if aggregate.params.filter.is_some() => {
            let filter = aggregate.params.filter.as_deref();
            filter.iter().try_for_each(|filter| visit(filter, conditions, found))?;
            let kept = filter.iter().fold(conditions.to_vec(), |conditions, &filter| {
                and(&conditions, filter.clone().is_true())
            });
            let sorts = aggregate.params.order_by.iter().map(|sort| &sort.expr);
            aggregate
                .params
                .args
                .iter()
                .chain(sorts)
                .try_for_each(|argument| visit(argument, &kept, found))?;
        }
        _ => {
            expr.apply_children(|child| {
                visit(child, conditions, found).map(|()| TreeNodeRecursion::Continue)
            })?;
        }
    }
    Ok(())
}
