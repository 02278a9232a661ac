//! What the Python package is built on. It is no part of the API, and changes with that package.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use arrow::array::RecordBatch;
use clap::Parser;
use datafusion::prelude::DataFrame;
pub use tokio_util::sync::CancellationToken;

pub use super::console::Message;
use super::flags::{self, Command};
pub use super::inbox::Inbox;
use super::{Host, inbox, print};
use crate::error::{Error, Result};
use crate::jobs::{self, Recipe};
use crate::query::{Resources, Settings};
use crate::session::Session;

/// From the texts of `--threads`, `--memory` and `--device`. A program may have nobody to read its
/// warnings, so unreadable audio is an error.
pub fn session(
    threads: Option<NonZeroUsize>,
    memory: Option<&str>,
    device: &str,
) -> Result<Session> {
    let memory = memory.map(flags::memory).transpose();
    let memory = memory.map_err(|why| Error::invalid(why).about("memory"))?;
    let engine = Session::start_engine(Resources { threads, memory, device: device.parse()? })?;
    Session::on(engine, Settings { fail_on_error: true, ..Settings::default() })
}

/// Has `session` run its queries on the executors of the scheduler at `address`.
#[cfg(feature = "cluster")]
pub fn distribute(session: &Session, address: &str) -> Result<()> {
    let cluster = crate::cluster::Client::new(address, CancellationToken::new())?;
    crate::cluster::distribute(session.context(), session.engine(), cluster);
    Ok(())
}

/// Waits for the work that has begun, and ends the session's threads.
pub fn close(session: &Session) {
    session.engine().close();
}

/// Has the wheels of ONNX Runtime and Silero fetched by this interpreter's pip.
pub fn use_python(program: PathBuf) {
    crate::models::use_python(program);
}

/// Runs the statements of `script`, but only plans a last one that is a query. `values` is a JSON object.
pub async fn sql(session: &Session, script: &str, values: &str) -> Result<DataFrame> {
    inbox::begin();
    let mut rows = None;
    for statement in Session::parse(script, &serde_json::from_str(values).map_err(Error::invalid)?)?
    {
        rows = Some(session.execute(statement).await?);
    }
    rows.ok_or_else(|| Error::invalid("the query is empty"))
}

pub async fn recipe(
    session: &Session,
    name: &str,
    inputs: &[String],
    parameters: &[(String, String)],
) -> Result<DataFrame> {
    inbox::begin();
    let (recipe, corpus) = (Recipe::load(name)?, session.engine().corpus(inputs, None)?);
    jobs::preview(recipe, parameters, &corpus, session.engine(), session.settings()).await
}

/// Runs a command on `session`'s tables and models. Gives its summary as JSON, and whether any recording failed.
pub async fn command(
    session: &Session,
    arguments: Vec<OsString>,
    stop: CancellationToken,
) -> Result<(String, bool)> {
    let arguments = std::iter::once("earrow".into()).chain(arguments);
    let command = Command::try_parse_from(arguments).map_err(|usage| {
        let usage = usage.to_string();
        let advice = usage.split("\n\nUsage:").flat_map(|text| text.split("\n\nFor more")).next();
        Error::invalid(advice.unwrap_or_default().trim_start_matches("error: "))
    })?;
    let host = Host { console: inbox::begin(), stop, session: Some(session.clone()) };
    host.run(command).await.map(|outcome| (outcome.summary.to_string(), outcome.some_failed))
}

/// `rows` as a table of text, whose cells have at most `width` characters.
pub fn text(rows: &RecordBatch, width: usize) -> Result<String> {
    print::table(rows.schema_ref(), std::slice::from_ref(rows), width)
}

pub async fn html(session: &Session, rows: &RecordBatch, caption: &str) -> Result<String> {
    crate::report::table(rows, caption, session.engine()).await
}
