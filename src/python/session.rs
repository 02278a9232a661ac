//! A Python session: starting and closing it, running its scripts, and showing their rows.

use std::num::NonZeroUsize;

use arrow::array::RecordBatch;
use datafusion::prelude::DataFrame;

use crate::api::{Machine, values};
use crate::error::{Error, Result};
use crate::query::Settings;
use crate::report;
use crate::session::Session;

/// Starts a session from the values of `--threads`, `--memory` and `--device`. A program may have
/// nobody to read its warnings, so unreadable audio is an error.
pub fn session(
    threads: Option<NonZeroUsize>,
    memory: Option<&str>,
    device: &str,
) -> Result<Session> {
    let size = |text| values::size(text).map_err(|why| values::invalid_value("memory", text, why));
    let (memory, device) = (memory.map(size).transpose()?, Some(device.parse()?));
    let machine = Machine { threads, memory, device, ..Machine::default() };
    machine.check(false)?;
    let engine = Session::start_engine(machine.resources())?;
    Session::on(engine, Settings { fail_on_error: true, ..Settings::default() })
}

/// Has `session` run its queries on the executors of the scheduler at `address`.
#[cfg(feature = "cluster")]
pub fn distribute(session: &Session, address: &str) -> Result<()> {
    let cluster = crate::cluster::Client::new(address, Default::default())?;
    crate::cluster::distribute(session.context(), session.engine(), cluster);
    Ok(())
}

/// Waits for the work that has begun, and ends the session's threads.
pub fn close(session: &Session) {
    session.engine().close();
}

/// The error of a removal that its caller has not agreed to.
pub fn not_agreed(removal: &crate::api::Removal) -> Error {
    Error::invalid(format!(
        "this would remove {removal}. It cannot be undone; pass yes=True to go on"
    ))
}

/// Runs the statements of `script`, but only plans a last one that is a query. `values` is a JSON object.
pub async fn sql(session: &Session, script: &str, values: &str) -> Result<DataFrame> {
    let mut rows = None;
    for statement in Session::parse(script, &serde_json::from_str(values).map_err(Error::invalid)?)?
    {
        rows = Some(session.execute(statement).await?);
    }
    rows.ok_or_else(|| Error::invalid("the query is empty"))
}

/// `rows` as a table of text, whose cells have at most `width` characters.
pub fn text(rows: &RecordBatch, width: usize) -> Result<String> {
    report::text::table(rows.schema_ref(), std::slice::from_ref(rows), width)
}

/// `rows` as a notebook's table, with `caption` below it.
pub async fn html(session: &Session, rows: &RecordBatch, caption: &str) -> Result<String> {
    report::html_table(rows, caption, session.engine()).await
}
