//! The interactive shell.

mod editing;

use std::time::Instant;

use datafusion::common::runtime::SpawnedTask;
use futures::TryStreamExt;
use itertools::Itertools;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};
use serde_json::{Map, Value};

use self::editing::{ShellHelper, command_in};
use super::flags::OutputFormat;
use super::help;
use super::print::{print, to_stdout};
use crate::api::console::Console;
use crate::error::{Error, ErrorKind, Result};
use crate::home::folder as cache_folder;
use crate::report::text::table;
use crate::secrets::redact;
use crate::session::Session;

const COMMANDS: &str = r"End a statement with ;  Tab completes names and paths. Ctrl-C stops a query, and Ctrl-D leaves.
  \h [FUNCTION]  lists the functions, or explains one
  \rows N        shows at most N rows of a result; 0 is all, with their cells uncut
  \q             leaves";
const USUAL_ROWS: usize = 40;
const CELL_CHARACTERS: usize = 80;

#[derive(Clone)]
struct Shell {
    session: Session,
    format: OutputFormat,
    values: Map<String, Value>,
    console: Console,
    /// The most rows to show of a result. `None` shows all.
    rows: Option<usize>,
}

pub async fn run(
    session: &Session,
    format: OutputFormat,
    values: &Map<String, Value>,
    console: &Console,
) -> Result<()> {
    let (session, values, console) = (session.clone(), values.clone(), console.clone());
    let mut shell = Shell { session, format, values, console, rows: Some(USUAL_ROWS) };
    let config = Config::builder().completion_type(CompletionType::List).max_history_size(2000)?;
    let mut editor = Editor::<ShellHelper, FileHistory>::with_config(config.build())?;
    editor.set_helper(Some(ShellHelper::new(shell.session.clone())));
    // A shell without its history is better than none.
    let history = cache_folder().ok().filter(|folder| std::fs::create_dir_all(folder).is_ok());
    let history = history.map(|folder| folder.join("history"));
    history.iter().for_each(|file| drop(editor.load_history(file)));

    shell.console.say(COMMANDS);
    loop {
        let input = match editor.readline("earrow> ") {
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            input => input?,
        };
        editor.add_history_entry(redact(input.trim()))?;
        history.iter().for_each(|file| drop(editor.append_history(file)));
        shell.console.forget_warnings();
        let done = match command_in(&input).as_deref() {
            Some(["q" | "quit" | "exit"]) => return Ok(()),
            Some(words) => shell.run_command(words),
            None => shell.interruptible(input).await.map(|columns| {
                editor.helper_mut().into_iter().for_each(|helper| helper.add_columns(&columns))
            }),
        };
        done.unwrap_or_else(|error| shell.console.say(format_args!("error: {error}")));
    }
}

impl Shell {
    fn run_command(&mut self, words: &[&str]) -> Result<()> {
        match words {
            ["h" | "help" | "?"] => {
                let functions = help::pages().map(|page| page.syntax).join("\n  ");
                to_stdout(&format!("{COMMANDS}\n\nBeside DataFusion's functions:\n  {functions}\n"))
            }
            ["h" | "help" | "?", name] => {
                to_stdout(&help::on(name, &self.session.context().state())?)
            }
            ["rows", count] if let Ok(count) = count.parse() => {
                self.rows = Some(count).filter(|&count| count > 0);
                Ok(())
            }
            _ => Err(Error::invalid(r"unknown command; there are \h [FUNCTION], \rows N and \q")),
        }
    }

    /// Planning can block while it lists a corpus, so the statements get a thread that can be left behind.
    async fn interruptible(&self, script: String) -> Result<Vec<String>> {
        let (shell, runtime) = (self.clone(), tokio::runtime::Handle::current());
        let stop = tokio_util::sync::CancellationToken::new();
        let _stop_on_return = stop.clone().drop_guard();
        let work = SpawnedTask::spawn_blocking(move || {
            runtime.block_on(stop.run_until_cancelled(shell.execute(&script)))
        });
        tokio::select! {
            done = work.join_unwind() => done.map_err(Error::internal)?.unwrap_or(Ok(Vec::new())),
            _ = tokio::signal::ctrl_c() => Err(Error::interrupted()),
        }
    }

    /// Runs `script`, prints its results, and gives the names of their columns.
    async fn execute(&self, script: &str) -> Result<Vec<String>> {
        let mut columns = Vec::new();
        for statement in Session::parse(script, &self.values)? {
            let started = Instant::now();
            let mut stream = self.session.execute(statement).await?.execute_stream().await?;
            let schema = stream.schema();
            columns.extend(schema.fields().iter().map(|field| field.name().clone()));
            let in_words =
                |count| if count == 1 { "1 row".into() } else { format!("{count} rows") };
            let summary = match self.rows.filter(|_| self.format == OutputFormat::Table) {
                _ if schema.fields().is_empty() => "done".to_owned(),
                None => in_words(print(stream, self.format).await?),
                Some(most) => {
                    let (mut batches, mut count) = (Vec::new(), 0);
                    while count <= most
                        && let Some(batch) = stream.try_next().await?
                    {
                        batches.push(batch.slice(0, batch.num_rows().min(most - count)));
                        count += batch.num_rows();
                    }
                    to_stdout(&table(&schema, &batches, CELL_CHARACTERS)?)?;
                    if count > most {
                        format!(r"the first {most} rows (\rows shows more)")
                    } else {
                        in_words(count)
                    }
                }
            };
            self.console.say(format_args!("{summary} in {:.2} s", started.elapsed().as_secs_f64()));
        }
        Ok(columns)
    }
}

impl From<ReadlineError> for Error {
    fn from(error: ReadlineError) -> Self {
        Self::new(ErrorKind::Io, error).about("the terminal")
    }
}
