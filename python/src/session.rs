//! A session's tables, queries and commands.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::sync::Arc;

use earrow::cli::embed::{self, Inbox};
use earrow::datafusion::datasource::MemTable;
use pyo3::prelude::*;

use crate::rows::{Query, Rows};
use crate::task::{Task, failure};

#[pyclass(frozen, weakref)]
pub struct Session(earrow::Session, Inbox);

#[pymethods]
impl Session {
    #[new]
    fn new(
        threads: Option<NonZeroUsize>,
        memory: Option<&str>,
        device: &str,
        cluster: Option<&str>,
    ) -> PyResult<Self> {
        let inbox = Inbox::default();
        let session = inbox.during(|| embed::session(threads, memory, device)).map_err(failure)?;
        cluster.map_or(Ok(()), |address| embed::distribute(&session, address)).map_err(failure)?;
        Ok(Self(session, inbox))
    }

    fn sql(&self, script: String, values: String) -> PyResult<Task> {
        let (session, inbox) = (self.0.clone(), self.1.clone());
        Task::start(&self.1, async move {
            Ok(Query(embed::sql(&session, &script, &values).await?, inbox))
        })
    }

    fn recipe(
        &self,
        name: String,
        inputs: Vec<String>,
        values: Vec<(String, String)>,
    ) -> PyResult<Task> {
        let (session, inbox) = (self.0.clone(), self.1.clone());
        Task::start(&self.1, async move {
            Ok(Query(embed::recipe(&session, &name, &inputs, &values).await?, inbox))
        })
    }

    fn command(&self, arguments: Vec<OsString>) -> PyResult<Task> {
        let session = self.0.clone();
        Task::stoppable(
            &self.1,
            |stop| async move { embed::command(&session, arguments, stop).await },
        )
    }

    fn html(&self, rows: Rows, caption: String) -> PyResult<Task> {
        let session = self.0.clone();
        Task::start(&self.1, async move { embed::html(&session, &rows.joined()?, &caption).await })
    }

    /// Without `rows`, the name is given up.
    fn register(&self, name: &str, rows: Option<Rows>) -> PyResult<()> {
        let register = || {
            self.0.context().deregister_table(name)?;
            let Some(Rows { schema, batches }) = rows else { return Ok(None) };
            self.0
                .context()
                .register_table(name, Arc::new(MemTable::try_new(schema, vec![batches])?))
        };
        register().map(drop).map_err(|error| failure(error.into()))
    }

    fn usage(&self) -> (u64, u64) {
        let usage = self.0.usage();
        (usage.decodes, usage.model_calls)
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| embed::close(&self.0));
    }
}
