//! Putting values in the place of `$name`. That is done in the syntax tree, so a value is never read
//! as SQL, and works in a table function's arguments, where DataFusion's own parameters do not.

use std::ops::ControlFlow;

use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::sqlparser::ast::{self, Expr, VisitMut, visit_expressions_mut};
use serde_json::Value;

/// Replaces each parameter in `tree` by what `value` gives for its name, after which `finish` sees
/// every expression. The error is the name of one that has no value.
pub fn bind(
    tree: &mut impl VisitMut,
    value: &dyn Fn(&str) -> Option<Value>,
    finish: &dyn Fn(&mut Expr),
) -> Result<(), String> {
    let unknown = visit_expressions_mut(tree, |expr| {
        if let Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), .. }) = expr {
            match value(name.trim_start_matches('$')) {
                Some(value) => *expr = literal(&value),
                None => return ControlFlow::Break(name.clone()),
            }
        }
        finish(expr);
        ControlFlow::Continue(())
    });
    unknown.break_value().map_or(Ok(()), Err)
}

/// Like [`bind`], in any of DataFusion's statements.
pub fn bind_statement(
    statement: &mut Statement,
    value: &dyn Fn(&str) -> Option<Value>,
) -> Result<(), String> {
    match statement {
        // Its parameters are given later, by EXECUTE.
        Statement::Statement(inner) if matches!(**inner, ast::Statement::Prepare { .. }) => Ok(()),
        Statement::Statement(inner) => bind(inner, value, &|_| {}),
        Statement::Explain(explain) => bind_statement(&mut explain.statement, value),
        Statement::CopyTo(copy) => match &mut copy.source {
            CopyToSource::Query(query) => bind(query, value, &|_| {}),
            CopyToSource::Relation(_) => Ok(()),
        },
        _ => Ok(()),
    }
}

pub fn literal(value: &Value) -> Expr {
    let field = |(name, value): (&String, &Value)| ast::DictionaryField {
        key: ast::Ident::with_quote('"', name),
        value: Box::new(literal(value)),
    };
    match value {
        Value::Null => Expr::value(ast::Value::Null),
        Value::Bool(flag) => Expr::value(ast::Value::Boolean(*flag)),
        Value::Number(number) => Expr::value(ast::Value::Number(number.to_string(), false)),
        Value::String(text) => Expr::value(ast::Value::SingleQuotedString(text.clone())),
        Value::Array(items) => {
            Expr::Array(ast::Array { elem: items.iter().map(literal).collect(), named: false })
        }
        Value::Object(fields) => Expr::Dictionary(fields.iter().map(field).collect()),
    }
}

/// `text` as a number, a boolean or NULL, if it looks like one.
pub fn plain_value(text: &str) -> Option<Value> {
    let number = || {
        text.parse::<i64>()
            .map(Value::from)
            .ok()
            .or_else(|| serde_json::Number::from_f64(text.parse().ok()?).map(Value::from))
    };
    match text.to_ascii_lowercase().as_str() {
        "null" => Some(Value::Null),
        "true" => Some(true.into()),
        "false" => Some(false.into()),
        _ => number(),
    }
}
