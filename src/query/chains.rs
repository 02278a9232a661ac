//! Long chains of operators, as programs write them. Each link is a level of the syntax tree, and
//! DataFusion takes a frame of the stack for each level.

use std::ops::ControlFlow;

use datafusion::sql::parser::{CopyToSource, DFParser, Statement};
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, Query, SetExpr, VisitMut, VisitorMut,
};
use itertools::Itertools;

use super::from_first::SelectAll;
use crate::error::{Error, Result};

/// A chain of AND or OR with more links than this becomes a balanced tree, which means the same.
const LONGEST_LEFT: usize = 32;
/// The most links in a chain of UNIONs, or of an operator other than AND and OR.
const MAX_LINKS: usize = 1000;

/// The statements of `script`.
pub fn parse(script: &str) -> Result<Vec<Statement>> {
    DFParser::parse_sql(script)?.into_iter().map(shorten_statement).collect()
}

/// Like [`shorten`], for any of DataFusion's statements.
pub fn shorten_statement(statement: Statement) -> Result<Statement> {
    Ok(match statement {
        Statement::Statement(inner) => Statement::Statement(shorten(inner)?),
        Statement::Explain(mut explain) => {
            explain.statement = Box::new(shorten_statement(*explain.statement)?);
            Statement::Explain(explain)
        }
        Statement::CopyTo(mut copy) => {
            if let CopyToSource::Query(query) = copy.source {
                copy.source = CopyToSource::Query(shorten(query)?);
            }
            Statement::CopyTo(copy)
        }
        other => other,
    })
}

pub fn parse_one(sql: &str) -> Result<Statement> {
    parse(sql)?
        .into_iter()
        .exactly_one()
        .map_err(|_| Error::invalid("expected exactly one statement"))
}

/// `tree`, with no chain that could overflow the stack, and with a select list in each query.
pub fn shorten<T: VisitMut>(mut tree: T) -> Result<T> {
    if tree.visit(&mut Shortener).is_continue() {
        let ControlFlow::Continue(()) = tree.visit(&mut SelectAll);
        return Ok(tree);
    }
    // Even dropping it takes a frame for each level.
    std::mem::forget(tree);
    Err(Error::invalid(format!(
        "the query has a chain of more than {MAX_LINKS} operators or UNIONs; put its values in a list or a table"
    )))
}

struct Shortener;

impl VisitorMut for Shortener {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        check(std::iter::successors(Some(&*query.body), |body| match body {
            SetExpr::SetOperation { left, .. } => Some(left),
            _ => None,
        }))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } = expr {
            let op = op.clone();
            if links(expr)
                .take_while(|link| matches!(link, Expr::BinaryOp { op: own, .. } if *own == op))
                .nth(LONGEST_LEFT)
                .is_some()
            {
                *expr = balanced(std::mem::replace(expr, Expr::value(ast::Value::Null)), &op);
            }
            return ControlFlow::Continue(());
        }
        check(links(expr))
    }
}

fn links(expr: &Expr) -> impl Iterator<Item = &Expr> {
    std::iter::successors(Some(expr), |expr| match expr {
        Expr::BinaryOp { left: inner, .. } | Expr::Cast { expr: inner, .. } => Some(inner),
        _ => None,
    })
}

fn check(mut chain: impl Iterator) -> ControlFlow<()> {
    chain.nth(MAX_LINKS + 1).map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()))
}

fn balanced(mut chain: Expr, op: &BinaryOperator) -> Expr {
    let mut terms = Vec::new();
    let first = loop {
        match chain {
            Expr::BinaryOp { left, op: own, right } if own == *op => {
                terms.push(*right);
                chain = *left;
            }
            first => break first,
        }
    };
    let join = |left, right| Expr::BinaryOp {
        left: Box::new(left),
        op: op.clone(),
        right: Box::new(right),
    };
    terms.into_iter().chain([first]).rev().tree_reduce(join).expect("a chain has terms")
}
