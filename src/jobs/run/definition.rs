//! Whether the job that is asked for is the one that a folder holds.

use std::sync::Arc;

use arrow::datatypes::Schema;
use itertools::Itertools;

use super::plan::{Analysis, BoundRecipe};
use crate::error::Result;
use crate::jobs::log::{Definition, Hash, StoredSchema, unique_id};
use crate::jobs::recipe::{ParameterValues, Recipe};
use crate::query::{Engine, Settings};

/// The job that the user asked for.
pub struct Request<'a> {
    pub recipe: &'a Recipe,
    pub values: &'a ParameterValues,
    /// The parameters that the user gave, as opposed to those left at their defaults.
    pub given: &'a [(String, String)],
    /// A hash of the input's shards, if `--overwrite` was given.
    pub overwrites: Option<Hash>,
    pub partition_by: Option<&'a [String]>,
}

impl Request<'_> {
    pub fn define(&self, query: &BoundRecipe, analysis: &Analysis) -> Definition {
        Definition {
            id: unique_id(),
            earrow: env!("CARGO_PKG_VERSION").into(),
            recipe: self.recipe.is_built_in.then(|| self.recipe.name.clone()),
            sql: self.recipe.sql.clone(),
            parameters: self.values.clone(),
            partition_by: self.partition_by.unwrap_or(&self.recipe.partition_by).into(),
            models: analysis.models.clone(),
            layouts: query.engine.layouts.names(),
            input_schema: StoredSchema(Arc::clone(&query.input_schema)),
            schema: StoredSchema(Arc::clone(&analysis.schema)),
            overwrote: self.overwrites,
            revises: self.recipe.revises(),
        }
    }

    /// The differences between this request and the `stored` job, as phrases for an error.
    ///
    /// A built-in recipe goes by its name, and a parameter that is not given by the default that it
    /// had or has gained, so that a job can be finished by a later release than the one that began it.
    pub fn differences(&self, stored: &Definition) -> Result<Vec<String>> {
        let is_same_built_in =
            self.recipe.is_built_in && stored.recipe.as_ref() == Some(&self.recipe.name);
        let former = Recipe::parse("its recipe", &stored.sql, false)?;
        if !is_same_built_in {
            let (old, new) = (former.normal_form(), self.recipe.normal_form());
            if old != new {
                return Ok(vec![match &stored.recipe {
                    Some(name) if self.recipe.is_built_in => {
                        format!("its recipe is {name}, not {}", self.recipe.name)
                    }
                    _ => first_difference(&old, &new),
                }]);
            }
        }
        let mut differences = Vec::new();
        for parameter in &self.recipe.parameters {
            let (old, new) = (
                stored.parameters.get(&parameter.name).unwrap_or(&parameter.default),
                &self.values[&parameter.name],
            );
            let was_default = former
                .parameters
                .iter()
                .any(|then| then.name == parameter.name && then.default == *old);
            if is_same_built_in
                && was_default
                && self.given.iter().all(|(name, _)| *name != parameter.name)
            {
                continue;
            }
            if old != new && (old.as_f64().is_none() || old.as_f64() != new.as_f64()) {
                differences.push(format!("{} is {old}, not {new}", parameter.name));
            }
        }
        if let Some(new) = self.partition_by.filter(|&new| *new != stored.partition_by) {
            differences.push(format!(
                "it is partitioned by [{}], not [{}]",
                stored.partition_by.join(", "),
                new.join(", ")
            ));
        }
        Ok(differences)
    }
}

/// The query of the job's first run, with the models that it chose.
pub fn resume(
    stored: &Definition,
    name: &str,
    engine: &Arc<Engine>,
    settings: &Settings,
) -> Result<BoundRecipe> {
    Ok(BoundRecipe {
        engine: Arc::clone(engine),
        recipe: Recipe::parse(name, &stored.sql, stored.recipe.is_some())?,
        values: stored.parameters.clone(),
        settings: Settings { pinned: stored.models.clone(), ..settings.clone() },
        input_schema: Arc::clone(&stored.input_schema.0),
        stored_schema: Some(Arc::clone(&stored.schema.0)),
    })
}

/// How the models and columns that the query has now differ from those that it had.
pub fn differences_in_analysis(stored: &Definition, analysis: &Analysis) -> Vec<String> {
    let mut differences = Vec::new();
    if stored.models != analysis.models {
        differences.push(format!(
            "its model is {}, not {}",
            stored.models.iter().join(", "),
            analysis.models.iter().join(", ")
        ));
    }
    let columns = |schema: &Schema| {
        schema
            .fields()
            .iter()
            .map(|field| format!("{} {}", field.name(), field.data_type()))
            .join(", ")
    };
    if stored.schema.0 != analysis.schema {
        differences.push(first_difference(&columns(&stored.schema.0), &columns(&analysis.schema)));
    }
    differences
}

fn first_difference(old: &str, new: &str) -> String {
    const CONTEXT: usize = 3;
    let same = old.split(' ').zip(new.split(' ')).take_while(|(old, new)| old == new).count();
    let around = |text: &str| {
        text.split(' ').skip(same.saturating_sub(CONTEXT)).take(2 * CONTEXT + 1).join(" ")
    };
    format!("it has `{}` where this has `{}`", around(old), around(new))
}
