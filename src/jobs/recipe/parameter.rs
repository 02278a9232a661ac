//! A recipe's parameter, declared as `-- $name = default -- help`.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer, Whitespace};
use itertools::Itertools;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::query::parameters::plain_value;
use crate::storage::keyring;

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub default: Value,
    /// The only values that it may have. If this is empty, any is allowed.
    choices: Vec<String>,
    pub help: String,
}

impl Parameter {
    pub(super) fn parse(line: &str) -> Option<Self> {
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
    pub(super) fn value(&self, text: &str) -> Result<Value> {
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
