//! A recipe: one SQL query over `recordings`, whose opening comment declares its parameters.
//! A second query, over `output`, may revise the rows across recordings.
//!
//! ```sql
//! -- The first line says what it does.
//! -- $model = 'base'   -- a parameter, its default, and its help
//! -- partition by: language
//! -- optional: words
//! -- carry: fields
//! -- then: SELECT count(*) FROM output
//! ```

use datafusion::sql::sqlparser::ast::Statement;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::built_in::{BUILT_IN, expand_includes};
use super::parameter::Parameter;
use crate::error::{About, Error, Result};
use crate::query::chains;
use crate::sources::text_file::decode_text;
use crate::storage::keyring;

#[derive(Clone, Debug)]
pub struct Recipe {
    /// A built-in recipe's name, or the path of a file.
    pub name: String,
    pub is_built_in: bool,
    /// The whole text, with its includes expanded.
    pub sql: String,
    pub summary: String,
    pub parameters: Vec<Parameter>,
    pub partition_by: Vec<String>,
    /// Columns that are left out where the parameters make them NULL.
    pub optional: Vec<String>,
    /// If a job adds the input's own fields to each row, the names of those that it leaves out.
    pub carries_all_but: Option<Vec<String>>,
    /// A query over the finished job's `output` and `status`, whose result is shown.
    pub closing: Option<String>,
    pub(super) query: Statement,
    /// The query that gives new values for rows of `output`, once all recordings are done.
    pub(super) revision: Option<Statement>,
}

impl Recipe {
    pub fn built_in() -> Result<Vec<Self>> {
        BUILT_IN.iter().map(|(name, _)| Self::load(name)).collect()
    }

    /// The built-in recipe called `name`, or else the one in that file.
    pub fn load(name: &str) -> Result<Self> {
        if let Some((name, sql)) = BUILT_IN.iter().find(|(known, _)| *known == name) {
            return Self::parse(name, &expand_includes(sql), true);
        }
        if !name.ends_with(".sql") && !std::path::Path::new(name).is_file() {
            let known = BUILT_IN.iter().map(|(name, _)| name).join(", ");
            return Err(Error::invalid(format!(
                "unknown recipe '{name}'; give a .sql file, or one of {known}"
            )));
        }
        let sql = expand_includes(&decode_text(std::fs::read(name).about(name)?).about(name)?);
        Self::parse(name, &keyring::remember_in_sql(&sql, keyring::remember), false)
    }

    pub fn parse(name: &str, sql: &str, is_built_in: bool) -> Result<Self> {
        let bad = |why: &dyn std::fmt::Display| Error::invalid(format!("{name}: {why}"));
        let statements = Parser::parse_sql(&GenericDialect, sql).map_err(|error| bad(&error))?;
        let mut statements = chains::shorten(statements).about(name)?.into_iter();
        let (
            Some(query @ Statement::Query(_)),
            revision @ (None | Some(Statement::Query(_))),
            None,
        ) = (statements.next(), statements.next(), statements.next())
        else {
            return Err(bad(&"a recipe is one query, and may have a second that revises its rows"));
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
        let summary = header.first().filter(|line| !line.starts_with('$'));
        Ok(Self {
            name: name.into(),
            is_built_in,
            sql: sql.into(),
            summary: summary.copied().unwrap_or_default().into(),
            parameters: header.iter().filter(is_declaration).map(declare).try_collect()?,
            partition_by: columns("partition by:"),
            optional: columns("optional:"),
            carries_all_but: labelled("carry:").find_map(|what| match what.trim() {
                "fields" => Some(Vec::new()),
                what => Some(
                    what.strip_prefix("fields except ")?
                        .split(',')
                        .map(|name| name.trim().into())
                        .collect(),
                ),
            }),
            closing: Some(labelled("then:").join("\n")).filter(|query| !query.is_empty()),
            query,
            revision,
        })
    }

    /// Whether it has a second query, which revises the rows across recordings.
    pub fn revises(&self) -> bool {
        self.revision.is_some()
    }

    /// The queries without their comments and layout, for telling whether two recipes are the same.
    pub fn normal_form(&self) -> String {
        std::iter::once(&self.query).chain(&self.revision).join("; ")
    }
}

/// A recipe travels to a cluster's executors as its text, and is parsed again there.
impl Serialize for Recipe {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.name, &self.sql, self.is_built_in).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Recipe {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (name, sql, is_built_in) = <(String, String, bool)>::deserialize(deserializer)?;
        Self::parse(&name, &sql, is_built_in).map_err(serde::de::Error::custom)
    }
}
