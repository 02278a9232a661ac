//! Putting values in the place of a recipe's parameters.

use std::collections::BTreeMap;

use arrow::datatypes::Schema;
use datafusion::sql::sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Statement,
};
use itertools::Itertools;
use serde_json::Value;

use super::parse::Recipe;
use crate::error::{Error, Result};
use crate::query::parameters::{bind, literal};

/// The parameter that earrow fills in: the shards that a part reads.
const INPUT: &str = "input";

/// The value of each of a recipe's parameters, by name.
pub type ParameterValues = BTreeMap<String, Value>;

impl Recipe {
    /// Whether it has `$input`, so that what it reads differs from shard to shard.
    pub fn reads_input(&self) -> bool {
        self.normal_form().contains(&format!("${INPUT}"))
    }

    /// A value for every parameter: its default, unless it is among the `given` names and texts.
    pub fn values(&self, given: &[(String, String)]) -> Result<ParameterValues> {
        let mut values: ParameterValues = self
            .parameters
            .iter()
            .map(|parameter| (parameter.name.clone(), parameter.default.clone()))
            .collect();
        for (name, text) in given {
            let Some(parameter) = self.parameters.iter().find(|known| known.name == *name) else {
                let known = self.parameters.iter().map(|parameter| &parameter.name).join(", ");
                let (recipe, known) = (&self.name, if known.is_empty() { "none" } else { &known });
                return Err(Error::invalid(format!(
                    "{recipe} has no parameter '{name}'; it has {known}"
                )));
            };
            values.insert(name.clone(), parameter.value(text)?);
        }
        Ok(values)
    }

    /// The query with its parameters replaced by `values`, over an input of these `shards` and columns.
    pub fn bind(
        &self,
        values: &ParameterValues,
        shards: &[&str],
        input: &Schema,
    ) -> Result<Statement> {
        self.bind_query(self.query.clone(), values, shards, input)
    }

    /// The second query, if there is one, with its parameters replaced by `values`, over `rows` of these columns.
    pub fn bind_revision(
        &self,
        values: &ParameterValues,
        rows: &Schema,
    ) -> Result<Option<Statement>> {
        self.revision.clone().map(|query| self.bind_query(query, values, &[], rows)).transpose()
    }

    fn bind_query(
        &self,
        mut query: Statement,
        values: &ParameterValues,
        shards: &[&str],
        input: &Schema,
    ) -> Result<Statement> {
        let value =
            |name: &str| values.get(name).cloned().or((name == INPUT).then(|| shards.into()));
        let name_columns = |expr: &mut Expr| {
            if let Some(column) = named_column(expr, input) {
                *expr = column;
            }
        };
        bind(&mut query, &value, &name_columns).map(|()| query).map_err(|name| {
            Error::invalid(format!(
                "{}: {name} is not declared; open the file with `-- {name} = default -- help`",
                self.name
            ))
        })
    }
}

/// What `column('name', …)` stands for. If the first name is empty, the first of the others that
/// `input` has is taken, or else the last. An empty name is NULL.
fn named_column(expr: &Expr, input: &Schema) -> Option<Expr> {
    let Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. }) = expr
    else {
        return None;
    };
    let text = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(value))) => {
            value.clone().into_string()
        }
        _ => None,
    };
    let names: Option<Vec<String>> = list.args.iter().map(text).collect();
    let names = names.filter(|_| name.to_string().eq_ignore_ascii_case("column"))?;
    let given = names.first().filter(|name| !name.is_empty());
    let chosen =
        given.or_else(|| names.iter().find_or_last(|name| input.index_of(name).is_ok()))?;
    Some(match chosen.is_empty() {
        true => literal(&Value::Null),
        false => Expr::Identifier(ast::Ident::with_quote('"', chosen)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SQL: &str = "-- Does a thing.\n-- $who = 'it''s -- me' -- a name\n-- $gain = -1.5\n-- partition by: a, b\nSELECT $who, $gain FROM f($input)";

    fn bound(given: &[(&str, &str)]) -> Result<String> {
        let recipe = Recipe::parse("r.sql", SQL, false)?;
        let given: Vec<_> = given.iter().map(|&(name, text)| (name.into(), text.into())).collect();
        Ok(recipe.bind(&recipe.values(&given)?, &["x"], &Schema::empty())?.to_string())
    }

    #[test]
    fn the_header_gives_help_defaults_and_partitions() {
        let recipe = Recipe::parse("r.sql", SQL, false).unwrap();
        assert_eq!((&*recipe.summary, &*recipe.parameters[0].help), ("Does a thing.", "a name"));
        assert_eq!(recipe.partition_by, ["a", "b"]);
        assert_eq!(bound(&[]).unwrap(), "SELECT 'it''s -- me', -1.5 FROM f(['x'])");
    }

    #[test]
    fn a_value_takes_the_type_of_its_default() {
        assert_eq!(
            bound(&[("who", "007"), ("gain", "2")]).unwrap(),
            "SELECT '007', 2.0 FROM f(['x'])"
        );
        assert_eq!(
            bound(&[("gain", "1 OR 1")]).unwrap_err().to_string(),
            "the parameter gain must be a number, not '1 OR 1'"
        );
        assert_eq!(
            bound(&[("gian", "1")]).unwrap_err().to_string(),
            "r.sql has no parameter 'gian'; it has who, gain"
        );
    }
}
