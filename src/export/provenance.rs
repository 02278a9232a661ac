//! How an export's rows were made, told so that it can be published: without paths or comments.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, Statement, visit_expressions_mut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;

use super::private::clean;
use super::splits::Size;
use crate::error::{Error, Result};
use crate::jobs::{Definition, Log, Recipe};
use crate::nn::ModelId;
use crate::query::chains;
use crate::secrets::redact;
use crate::storage::names::file_name;
use crate::storage::{Location, is_url};

#[derive(Default)]
pub struct Provenance {
    steps: Vec<String>,
    pub models: Vec<ModelId>,
    /// The folders of the jobs that the rows come from.
    pub jobs: Vec<Location>,
}

impl Provenance {
    pub fn add_job(&mut self, log: &Log, job: &Definition) -> Result<()> {
        let shown = |value: &serde_json::Value| {
            value
                .as_str()
                .map(public_text)
                .map_or_else(|| value.to_string(), |name| format!("{name:?}"))
        };
        let parameters: String = job
            .parameters
            .iter()
            .map(|(name, value)| format!("-- ${name} = {}\n", shown(value)))
            .collect();
        let queries = parse(&job.sql)?.into_iter().map(|query| public_form(query).0).join(";\n\n");
        let built_in =
            job.recipe.as_ref().map(|name| Recipe::parse(name, &job.sql, true)).transpose()?;
        let about =
            built_in.map(|recipe| format!("The recipe is `{}`. {} ", recipe.name, recipe.summary));
        self.steps.push(format!(
            "{}A job of earrow {} ran:\n\n{}",
            about.unwrap_or_default(),
            job.earrow,
            fenced(&(parameters + &queries))
        ));
        self.steps.extend(
            log.history.summary().map(|changes| format!("Afterwards, {}.", public_text(&changes))),
        );
        self.models.extend(job.models.iter().cloned());
        self.jobs.push(log.folder.clone());
        Ok(())
    }

    /// Adds the `table` of what a job kept and lost, of which the export may have `all`.
    pub fn add_outcomes(&mut self, table: &str, all: bool) {
        let which =
            if all { "The dropped ones are here too" } else { "The dropped ones are left out" };
        self.steps
            .push(format!("Each clip was kept, or dropped for a reason. {which}.\n\n{table}"));
    }

    pub fn add_query(&mut self, query: &str) -> Result<()> {
        let (shown, texts) = without_paths(query)?;
        // Any string in the query may name a job's folder.
        if shown.contains("read_dataset") || shown.contains("mix_datasets") {
            texts
                .iter()
                .unique()
                .filter_map(|text| Log::open_job(text).ok())
                .try_for_each(|(log, job)| self.add_job(&log, &job))?;
        }
        self.steps.push(format!("The rows are those of:\n\n{}", fenced(&shown)));
        Ok(())
    }

    pub fn add_condition(&mut self, condition: &str) -> Result<()> {
        let (shown, _) = without_paths(&format!("SELECT * FROM exported WHERE {condition}"))?;
        self.steps.push(format!("The rows were filtered:\n\n{}", fenced(&shown)));
        Ok(())
    }

    pub fn add_splits(
        &mut self,
        splits: &[(String, Size)],
        by: &str,
        stratify: Option<&str>,
        seed: u64,
    ) -> Result<()> {
        let (shown, _) = without_paths(&format!("SELECT {by}"))?;
        let share = |(name, size): &(String, Size)| match size {
            Size::Weight(weight) => format!("{name} {weight}"),
            Size::Hours(hours) => format!("{name} {hours} h"),
            Size::Rest => format!("{name} the rest"),
        };
        let shares = splits.iter().map(share).join(", ");
        self.steps.push(format!(
            "The splits ({shares}) go by a hash of this, with the seed {seed}:\n\n{}",
            fenced(shown.trim_start_matches("SELECT").trim())
        ));
        if let Some(strata) = stratify {
            let (shown, _) = without_paths(&format!("SELECT {strata}"))?;
            let strata = fenced(shown.trim_start_matches("SELECT").trim());
            self.steps.push(format!("Each split has its share of each value of:\n\n{strata}"));
        }
        Ok(())
    }

    pub fn to_markdown(&self) -> String {
        let model = |model: &ModelId| {
            ModelId {
                name: shorten(&model.name).unwrap_or_else(|| model.name.clone()),
                ..model.clone()
            }
            .to_string()
        };
        let models = (!self.models.is_empty())
            .then(|| format!("Models: {}.", self.models.iter().map(model).unique().join(", ")));
        redact(&models.iter().chain(self.steps.iter().unique()).join("\n\n")).into()
    }
}

/// What a card may show of a string in a query or a parameter.
fn public_text(text: &str) -> String {
    shorten(text).unwrap_or_else(|| clean("", text).into())
}

/// The last part of `text`, if it may be a path or holds a URL's secrets.
fn shorten(text: &str) -> Option<String> {
    let is_path = text.starts_with(['/', '~', '.'])
        || is_url(text)
        || text.split_once('/').is_some_and(|(first, _)| std::path::Path::new(first).exists());
    (is_path && text.len() > 1).then(|| {
        file_name(redact(text).split('?').next().unwrap_or(text).trim_end_matches('/')).into()
    })
}

/// `query` without comments and with paths shortened, and the strings that it had.
fn without_paths(query: &str) -> Result<(String, Vec<String>)> {
    match &parse(query)?[..] {
        [query @ Statement::Query(_)] => Ok(public_form(query.clone())),
        _ => Err(Error::invalid("the source must be a job's folder, or exactly one query")),
    }
}

fn parse(sql: &str) -> Result<Vec<Statement>> {
    chains::shorten(Parser::parse_sql(&GenericDialect, sql).map_err(Error::invalid)?)
}

/// Like [`without_paths`], for a query that is parsed.
fn public_form(mut query: Statement) -> (String, Vec<String>) {
    let mut texts = Vec::new();
    let _ = visit_expressions_mut(&mut query, |expr| {
        if let ast::Expr::Value(ast::ValueWithSpan {
            value: ast::Value::SingleQuotedString(text),
            ..
        }) = expr
        {
            texts.push(text.clone());
            *text = public_text(text);
        }
        ControlFlow::<()>::Continue(())
    });
    // A file can be a table's name too.
    let _ = ast::visit_relations_mut(&mut query, |table| {
        for part in &mut table.0 {
            if let ast::ObjectNamePart::Identifier(name) = part {
                name.value = shorten(&name.value).unwrap_or_else(|| name.value.clone());
            }
        }
        ControlFlow::<()>::Continue(())
    });
    (format!("{query:#}"), texts)
}

/// A code block that nothing in `sql` can close.
fn fenced(sql: &str) -> String {
    let fence = "`".repeat(3 + sql.matches('`').count());
    format!("{fence}sql\n{sql}\n{fence}")
}
