//! The constant arguments of functions and table functions, and their trailing struct of options.

use std::ops::{RangeBounds, RangeInclusive};

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Case, Expr};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use itertools::Itertools;

use super::manual::Page;
use crate::audio::RATES;
use crate::error::{Error, Result};
use crate::nn::Precision;

/// The value of `expr`, if it is the same for every row.
pub fn constant(expr: &Expr) -> Option<ScalarValue> {
    let simplifier = ExprSimplifier::new(SimplifyContext::builder().build());
    let simplify = |expr: &Expr| simplifier.simplify(expr.clone()).ok()?.as_literal().cloned();
    // The simplifier wants the types of columns, even of those in a branch that is never taken.
    if let Expr::Case(Case { expr: None, when_then_expr, else_expr }) = expr {
        for (when, then) in when_then_expr {
            if constant(when)? == ScalarValue::Boolean(Some(true)) {
                return constant(then);
            }
        }
        return else_expr.as_deref().map_or(Some(ScalarValue::Null), constant);
    }
    simplify(expr).filter(|_| !expr.any_column_refs())
}

/// The options of a call, from its `{name: value, …}`. A NULL value means the default.
pub struct Options {
    function: &'static str,
    values: Vec<(String, ScalarValue)>,
}

impl Options {
    /// Refuses an option that is not `known`.
    pub fn new(
        function: &'static str,
        known: &[&str],
        given: Option<&ScalarValue>,
    ) -> Result<Self> {
        let mut values = Vec::new();
        match given.filter(|given| !given.is_null()) {
            None => {}
            Some(ScalarValue::Struct(given)) => {
                for (field, column) in given.fields().iter().zip(given.columns()) {
                    if !known.contains(&field.name().as_str()) {
                        let known = if known.is_empty() { "none".into() } else { known.join(", ") };
                        return Err(Error::invalid(format!(
                            "{function}: unknown option '{}'; it has {known}",
                            field.name()
                        )));
                    }
                    values.push((field.name().clone(), ScalarValue::try_from_array(column, 0)?));
                }
            }
            Some(other) => {
                return Err(Error::invalid(format!(
                    "{function}: options are a struct such as {{{}: …}}, not {other}",
                    known.first().unwrap_or(&"name")
                )));
            }
        }
        Ok(Self { function, values })
    }

    /// The options of one row, whose names have been checked with the call's.
    pub fn of_row(function: &'static str, given: Option<&ScalarValue>) -> Result<Self> {
        let names = match given {
            Some(ScalarValue::Struct(given)) => given.column_names(),
            _ => Vec::new(),
        };
        Self::new(function, &names, given)
    }

    pub fn without(mut self, names: &[&str]) -> Self {
        self.values.retain(|(name, _)| !names.contains(&name.as_str()));
        self
    }

    /// These options, with `more` added.
    pub fn with<'a>(mut self, more: impl Iterator<Item = (&'a str, &'a ScalarValue)>) -> Self {
        self.values.extend(more.map(|(name, value)| (name.into(), value.clone())));
        self
    }

    pub fn text(&self, name: &str) -> Result<Option<&str>> {
        self.get(name)
            .map(|value| {
                value.try_as_str().flatten().ok_or_else(|| self.refuse(name, "text", value))
            })
            .transpose()
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        match self.get(name) {
            None => Ok(None),
            Some(ScalarValue::Boolean(flag)) => Ok(*flag),
            Some(other) => Err(self.refuse(name, "true or false", other)),
        }
    }

    /// A number within `range`, which `expected` puts in words.
    pub fn number(
        &self,
        name: &str,
        range: impl RangeBounds<f64>,
        expected: &str,
    ) -> Result<Option<f64>> {
        let number = |value: &ScalarValue| match value
            .data_type()
            .is_numeric()
            .then(|| value.cast_to(&DataType::Float64))
        {
            Some(Ok(ScalarValue::Float64(Some(number)))) if range.contains(&number) => Ok(number),
            _ => Err(self.refuse(name, expected, value)),
        };
        self.get(name).map(number).transpose()
    }

    pub fn count(&self, name: &str, range: RangeInclusive<usize>) -> Result<Option<usize>> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        let count = |value: &ScalarValue| {
            let count = value.to_string().parse().ok().filter(|count| range.contains(count));
            count.ok_or_else(|| self.refuse(name, &expected, value))
        };
        self.get(name).map(count).transpose()
    }

    pub fn seconds(&self, name: &str) -> Result<Option<f64>> {
        self.number(name, 0.0.., "a number of seconds")
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// The value that stands beside the given one in `choices`.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let choose = |value: &ScalarValue| {
            let found =
                choices.iter().find(|(text, _)| value.to_string().eq_ignore_ascii_case(text));
            found.map(|&(_, choice)| choice).ok_or_else(|| {
                self.refuse(name, &choices.iter().map(|(text, _)| text).join(" or "), value)
            })
        };
        self.get(name).map(choose).transpose()
    }

    /// The option `precision`, unless it is left to the device.
    pub fn precision(&self) -> Result<Option<Precision>> {
        self.text("precision")?.filter(|&name| name != "auto").map(str::parse).transpose()
    }

    pub fn seed(&self) -> Result<u64> {
        let parse = |value: &ScalarValue| {
            value
                .to_string()
                .parse()
                .map_err(|_| self.refuse("seed", "a whole number from 0 up", value))
        };
        self.get("seed").map_or(Ok(0), parse)
    }

    /// A list of weights, or a struct of them with their names.
    pub fn weights(&self, name: &str) -> Result<(Vec<String>, Vec<f64>)> {
        let given = self.get(name).unwrap_or(&ScalarValue::Null);
        let (names, arrays) = match given {
            ScalarValue::Struct(named) => (
                named.column_names().into_iter().map(String::from).collect(),
                named.columns().to_vec(),
            ),
            ScalarValue::List(list) => (
                (1..=list.value_length(0)).map(|position| position.to_string()).collect(),
                vec![list.value(0)],
            ),
            _ => Default::default(),
        };
        let numbers: Vec<_> = arrays
            .iter()
            .map(|array| arrow::compute::cast(array, &DataType::Float64))
            .try_collect()?;
        let weights = numbers
            .iter()
            .flat_map(|array| array.as_primitive::<Float64Type>())
            .map(|weight| weight.unwrap_or(f64::NAN))
            .collect_vec();
        match weights.iter().all(|weight| weight.is_finite() && *weight >= 0.0)
            && weights.iter().any(|&weight| weight > 0.0)
        {
            true => Ok((names, weights)),
            false => Err(self.refuse(name, "numbers from 0 up, not all 0", given)),
        }
    }

    /// The option `name` as a sample rate.
    pub fn rate(&self, name: &str) -> Result<Option<u32>> {
        let (lowest, highest) = (*RATES.start(), *RATES.end());
        let rate = self.number(
            name,
            f64::from(lowest)..=f64::from(highest),
            &format!("from {lowest} to {highest} Hz"),
        )?;
        Ok(rate.map(|rate| rate.round() as u32))
    }

    /// The option `name` as the longest that a piece of audio may be, in seconds.
    pub fn limit(&self, name: &str) -> Result<Option<f64>> {
        self.number(name, 0.1.., "at least 0.1 seconds")
    }

    /// The value of the option `name`, unless it is NULL or was not given.
    pub fn get(&self, name: &str) -> Option<&ScalarValue> {
        self.values
            .iter()
            .find(|(given, value)| given == name && !value.is_null())
            .map(|(_, value)| value)
    }

    /// The error for an option whose `value` is not what is `expected`.
    pub fn refuse(&self, name: &str, expected: &str, value: &ScalarValue) -> Error {
        Error::invalid(format!("{}: {name} must be {expected}, not {value}", self.function))
    }
}

/// The arguments of a table function.
pub struct Arguments<'a> {
    page: Page,
    values: Vec<&'a ScalarValue>,
}

impl<'a> Arguments<'a> {
    /// Refuses `exprs` that are not constants, or are more than the syntax on the `page` has.
    pub fn new(page: Page, exprs: &'a [Expr]) -> Result<Self> {
        let values: Option<Vec<_>> = exprs.iter().map(Expr::as_literal).collect();
        let values = values.filter(|values| values.len() <= page.syntax.split(',').count());
        values.map(|values| Self { page, values }).ok_or_else(|| {
            Error::invalid(format!("expected {}, with constants as arguments", page.syntax))
        })
    }

    pub fn text(&self, position: usize) -> Result<&'a str> {
        self.values.get(position).and_then(|value| value.try_as_str()?).ok_or_else(|| self.misuse())
    }

    /// The first argument: a string, or a list of them.
    pub fn inputs(&self) -> Result<Vec<String>> {
        let Some(ScalarValue::List(list)) = self.values.first() else {
            return Ok(vec![self.text(0)?.into()]);
        };
        let items =
            arrow::compute::cast(&list.value(0), &DataType::Utf8).ok().filter(|_| list.is_valid(0));
        let items = items.and_then(|items| {
            items.as_string::<i32>().iter().map(|item| item.map(String::from)).collect()
        });
        items.ok_or_else(|| self.misuse())
    }

    /// The struct of options, which is the last argument that the function takes.
    pub fn options(&self) -> Result<Options> {
        let given = self.values.get(self.page.syntax.matches(',').count());
        Options::new(self.page.name(), &self.page.option_names(), given.copied())
    }

    fn misuse(&self) -> Error {
        Error::invalid(format!("expected {}", self.page.syntax))
    }
}
