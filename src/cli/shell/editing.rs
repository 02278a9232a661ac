//! What the shell does while a statement is typed: completing words, and telling when it is whole.

use std::collections::BTreeSet;

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer, TokenizerError};
use itertools::{Itertools, chain};
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper, Result};

use crate::cli::help;
use crate::session::Session;

const KEYWORDS: &str = "AND AS ASC BETWEEN BY CASE COPY CREATE DESC DESCRIBE DISTINCT DROP ELSE END EXPLAIN \
    FROM GROUP HAVING IN IS JOIN LEFT LIKE LIMIT NOT NULL ON OR ORDER OVER PARTITION SELECT SET SHOW TABLE THEN \
    UNION USING VIEW WHEN WHERE WITH";
const USUAL_COLUMNS: &str = "audio avg_logprob key language shard src_key tend text tstart";

/// The words of `input` if it is one of the shell's own commands, and not SQL.
pub fn command_in(input: &str) -> Option<Vec<&str>> {
    let input = input.trim().trim_end_matches(';');
    let words = input.trim_start_matches(['\\', '.']).split_whitespace().collect_vec();
    let is_plain = matches!(words[..], ["help" | "quit" | "exit"] | ["help", _]);
    (input.starts_with(['\\', '.']) || is_plain).then_some(words)
}

pub struct ShellHelper {
    session: Session,
    /// Column names to complete: the usual ones, and those of earlier results.
    columns: BTreeSet<String>,
    paths: FilenameCompleter,
}

impl ShellHelper {
    pub fn new(session: Session) -> Self {
        let columns = USUAL_COLUMNS.split(' ').map(String::from).collect();
        Self { session, columns, paths: FilenameCompleter::new() }
    }

    pub fn add_columns(&mut self, columns: &[String]) {
        self.columns.extend(columns.iter().filter(|name| name.chars().all(is_in_word)).cloned());
    }

    /// All words that can be completed. `suffix` follows the name of a function.
    fn words(&self, suffix: &str) -> BTreeSet<String> {
        let (context, state) = (self.session.context(), self.session.context().state());
        let functions = chain!(
            state.scalar_functions().keys(),
            state.aggregate_functions().keys(),
            state.window_functions().keys(),
            state.table_functions().keys(),
        );
        let tables = context.catalog("datafusion").and_then(|catalog| catalog.schema("public"));
        chain!(
            functions.map(|name| format!("{name}{suffix}")),
            help::pages().flat_map(|page| page.option_names()).map(String::from),
            KEYWORDS.split_whitespace().map(String::from),
            tables.iter().flat_map(|schema| schema.table_names()),
            self.columns.iter().cloned(),
        )
        .collect()
    }
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl Completer for ShellHelper {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> Result<(usize, Vec<Pair>)> {
        let before = &line[..cursor];
        if let Some(quote) = before.rfind('\'').filter(|_| before.matches('\'').count() % 2 == 1) {
            let (start, paths) = self.paths.complete_path(&before[quote..], cursor - quote)?;
            return Ok((quote + start, paths));
        }
        let start = before.trim_end_matches(is_in_word).len();
        let typed = before[start..].to_lowercase();
        let words = self.words(if command_in(before).is_some() { "" } else { "(" }).into_iter();
        let words =
            words.filter(|word| !typed.is_empty() && word.to_lowercase().starts_with(&typed));
        Ok((start, words.map(|word| Pair { display: word.clone(), replacement: word }).collect()))
    }
}

/// Whether the input ended in a string, a quoted name or a comment. sqlparser's error has no kind,
/// only a message, so this is the one place that reads it.
fn ends_inside_token(error: &TokenizerError) -> bool {
    ["Unterminated", "EOF"].iter().any(|sign| error.message.contains(sign))
}

impl Validator for ShellHelper {
    /// A `;` in a string or a comment ends nothing.
    fn validate(&self, context: &mut ValidationContext<'_>) -> Result<ValidationResult> {
        let input = context.input();
        let is_whole = match Tokenizer::new(&GenericDialect, input).tokenize() {
            _ if command_in(input).is_some() => true,
            Ok(tokens) => {
                let last = tokens.iter().rfind(|token| !matches!(token, Token::Whitespace(_)));
                last.is_none_or(|token| *token == Token::SemiColon)
            }
            Err(error) => !ends_inside_token(&error),
        };
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl rustyline::hint::Hinter for ShellHelper {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for ShellHelper {}

impl Helper for ShellHelper {}
