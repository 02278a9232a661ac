//! A recipe: one SQL query over `recordings`, whose opening comment declares its parameters.
//!
//! ```sql
//! -- The first line says what it does.
//! -- $model = 'base'   -- a parameter, its default, and its help
//! -- partition by: language
//! -- optional: words
//! -- then: SELECT count(*) FROM output
//! ```

use std::collections::BTreeMap;

use arrow::datatypes::Schema;
use datafusion::sql::sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Statement,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer, Whitespace};
use itertools::Itertools;
use serde_json::Value;

use crate::error::{About, Error, Result};
use crate::query::chains;
use crate::query::parameters::{bind, literal, plain_value};
use crate::sources::record::decode_text;
use crate::storage::keyring;

macro_rules! built_in {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../sql/", $name, ".sql")))),*]
    };
}

const BUILT_IN: &[(&str, &str)] = built_in!(
    "transcribe",
    "transcribe_clips",
    "transcribe_shards",
    "vad",
    "chunks",
    "wav2vec2",
    "evaluate",
    "cloning",
    "codec_tokens",
    "token_accuracy",
    "inventory",
    "suspects",
    "duplicates",
    "disagreements",
    "single_speaker"
);
/// The parameter that earrow fills in: the shards that a part reads.
const INPUT: &str = "input";

pub type Values = BTreeMap<String, Value>;

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub default: Value,
    /// If there are any, the only texts that it may be.
    choices: Vec<String>,
    pub help: String,
}

#[derive(Clone, Debug)]
pub struct Recipe {
    /// A built-in recipe's name, or the path of a file.
    pub name: String,
    pub is_built_in: bool,
    pub sql: String,
    pub summary: String,
    pub parameters: Vec<Parameter>,
    pub partition_by: Vec<String>,
    /// Columns that are left out where the parameters make them NULL.
    pub optional: Vec<String>,
    /// A query over the finished job's `output` and `status`, whose result is shown.
    pub closing: Option<String>,
    query: Statement,
}

impl Recipe {
    pub fn built_in() -> Result<Vec<Self>> {
        BUILT_IN.iter().map(|(name, _)| Self::load(name)).collect()
    }

    /// The built-in recipe called `name`, or else the one in that file.
    pub fn load(name: &str) -> Result<Self> {
        if let Some((name, sql)) = BUILT_IN.iter().find(|(known, _)| *known == name) {
            return Self::parse(name, sql, true);
        }
        if !name.ends_with(".sql") && !std::path::Path::new(name).is_file() {
            let known = BUILT_IN.iter().map(|(name, _)| name).join(", ");
            return Err(Error::invalid(format!(
                "unknown recipe '{name}'; give a .sql file, or one of {known}"
            )));
        }
        let sql = decode_text(std::fs::read(name).about(name)?).about(name)?;
        Self::parse(name, &keyring::remember_in_sql(&sql, keyring::remember), false)
    }

    pub fn parse(name: &str, sql: &str, is_built_in: bool) -> Result<Self> {
        let bad = |why: &dyn std::fmt::Display| Error::invalid(format!("{name}: {why}"));
        let statements = Parser::parse_sql(&GenericDialect, sql).map_err(|error| bad(&error))?;
        let query = match chains::shorten(statements).about(name)?.into_iter().exactly_one() {
            Ok(query @ Statement::Query(_)) => query,
            _ => return Err(bad(&"a recipe is exactly one query")),
        };
        let lines = sql.lines().map(str::trim).filter(|line| !line.is_empty());
        let header: Vec<&str> =
            lines.map_while(|line| line.strip_prefix("--")).map(str::trim).collect();
        let is_declaration = |line: &&&str| {
            line.strip_prefix('$')
                .and_then(|line| line.split_once('='))
                .is_some_and(|(name, _)| !name.trim().contains(' '))
        };
        let declare = |line: &&str| {
            Parameter::parse(line).ok_or_else(|| {
                bad(&format_args!("cannot read `{line}`; write `$name = default -- help`"))
            })
        };
        let labelled = |label| header.iter().filter_map(move |line| line.strip_prefix(label));
        let columns = |label| {
            labelled(label)
                .flat_map(|names| names.split(','))
                .map(|name| name.trim().into())
                .collect()
        };
        Ok(Self {
            name: name.into(),
            is_built_in,
            sql: sql.into(),
            summary: header
                .first()
                .filter(|line| !line.starts_with('$'))
                .copied()
                .unwrap_or_default()
                .into(),
            parameters: header.iter().filter(is_declaration).map(declare).try_collect()?,
            partition_by: columns("partition by:"),
            optional: columns("optional:"),
            closing: Some(labelled("then:").join("\n")).filter(|query| !query.is_empty()),
            query,
        })
    }

    /// The query without its comments and layout, for telling whether two recipes are the same.
    pub fn normal_form(&self) -> String {
        self.query.to_string()
    }

    /// Whether it has `$input`, so that what it reads differs from shard to shard.
    pub fn reads_input(&self) -> bool {
        self.normal_form().contains(&format!("${INPUT}"))
    }

    /// A value for every parameter: its default, unless it is among the `given` names and texts.
    pub fn values(&self, given: &[(String, String)]) -> Result<Values> {
        let mut values: Values = self
            .parameters
            .iter()
            .map(|parameter| (parameter.name.clone(), parameter.default.clone()))
            .collect();
        for (name, text) in given {
            let parameter = self
                .parameters
                .iter()
                .find(|parameter| parameter.name == *name)
                .ok_or_else(|| {
                    let known = self.parameters.iter().map(|parameter| &parameter.name).join(", ");
                    Error::invalid(format!(
                        "{} has no parameter '{name}'; it has {}",
                        self.name,
                        if known.is_empty() { "none" } else { &known }
                    ))
                })?;
            values.insert(name.clone(), parameter.value(text)?);
        }
        Ok(values)
    }

    /// The query with its parameters replaced by `values`, over an input of these `shards` and columns.
    pub fn bind(&self, values: &Values, shards: &[&str], input: &Schema) -> Result<Statement> {
        let mut query = self.query.clone();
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

impl Parameter {
    fn parse(line: &str) -> Option<Self> {
        let (name, rest) = line.strip_prefix('$')?.split_once('=')?;
        let (mut words, mut help) = (Vec::new(), String::new());
        for token in Tokenizer::new(&GenericDialect, rest).tokenize().ok()? {
            match token {
                Token::Whitespace(Whitespace::SingleLineComment { comment, .. }) => {
                    help = comment.trim().into()
                }
                Token::Whitespace(_) => {}
                token => words.push(token),
            }
        }
        let text = |words: &[Token]| match words {
            [Token::SingleQuotedString(text)] => Some(text.clone()),
            _ => None,
        };
        let texts: Option<Vec<String>> =
            words.split(|word| *word == Token::Pipe).map(text).collect();
        let default = match &texts {
            Some(texts) => texts[0].as_str().into(),
            None => plain_value(&words.iter().join(""))?,
        };
        let choices = texts.filter(|texts| texts.len() > 1).unwrap_or_default();
        Some(Self { name: name.trim().into(), default, choices, help })
    }

    /// `text` as a value of the default's type. A NULL default takes what `text` looks like.
    fn value(&self, text: &str) -> Result<Value> {
        if !self.choices.is_empty() && !self.choices.iter().any(|choice| choice == text) {
            let (name, choices) = (&self.name, self.choices.join(" or "));
            return Err(Error::invalid(format!(
                "the parameter {name} must be {choices}, not '{text}'"
            )));
        }
        match (&self.default, plain_value(text)) {
            (Value::String(_), _) | (Value::Null, None) => Ok(keyring::remember(text).into()),
            (Value::Number(default), Some(Value::Number(number))) if default.is_f64() => {
                Ok(number.as_f64().into())
            }
            (Value::Null, Some(value))
            | (Value::Number(_), Some(value @ Value::Number(_)))
            | (Value::Bool(_), Some(value @ Value::Bool(_))) => Ok(value),
            (default, _) => {
                let expected = if default.is_number() { "a number" } else { "true or false" };
                Err(Error::invalid(format!(
                    "the parameter {} must be {expected}, not '{text}'",
                    self.name
                )))
            }
        }
    }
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
