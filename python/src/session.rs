//! A session's tables, queries and commands.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use earrow::datafusion::datasource::MemTable;
use earrow::python::{self, Inbox, Keyword, Keywords};
use earrow::{Job, Monitor, Report, Split};
use pyo3::prelude::*;

use crate::rows::{Batches, Query};
use crate::task::{Task, failure};

#[pyclass(frozen, weakref)]
pub struct Session(earrow::Session, Inbox);

/// A keyword argument, as `_arguments.as_keywords` gives it.
#[derive(FromPyObject)]
enum KeywordValue {
    Switch(bool),
    Items(Vec<String>),
}

type KeywordValues = BTreeMap<String, KeywordValue>;

fn keywords(given: KeywordValues) -> Keywords {
    Keywords::new(given.into_iter().map(|(name, value)| match value {
        KeywordValue::Switch(is_on) => (name, Keyword::Switch(is_on)),
        KeywordValue::Items(items) => (name, Keyword::Items(items)),
    }))
}

impl Session {
    /// Starts an operation that stops through its [`Monitor`]. It may repeat earlier warnings.
    fn operation<T, F>(&self, work: impl FnOnce(earrow::Session, Monitor) -> F) -> PyResult<Task>
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
        F: Future<Output = earrow::Result<T>> + Send + 'static,
    {
        self.1.forget_warnings();
        Task::stoppable(&self.1, |monitor| work(self.0.clone(), monitor))
    }

    /// Runs the job that `make` gives. The result is its counts, and its closing table as text.
    fn job(&self, make: impl FnOnce() -> earrow::Result<Job> + Send + 'static) -> PyResult<Task> {
        self.operation(|session, monitor| async move {
            let done = make()?.run(Some(&session), &monitor).await?;
            let closing = done.closing.map(|rows| python::text(&rows, usize::MAX)).transpose()?;
            Ok(((done.ok, done.empty, done.failed, done.rows, done.new), closing))
        })
    }
}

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
        let session = inbox.during(|| python::session(threads, memory, device)).map_err(failure)?;
        cluster.map_or(Ok(()), |address| python::distribute(&session, address)).map_err(failure)?;
        Ok(Self(session, inbox))
    }

    fn sql(&self, script: String, values: String) -> PyResult<Task> {
        let (session, inbox) = (self.0.clone(), self.1.clone());
        inbox.forget_warnings();
        Task::start(&self.1, async move {
            Ok(Query(python::sql(&session, &script, &values).await?, inbox))
        })
    }

    fn recipe(
        &self,
        name: String,
        inputs: Vec<String>,
        values: Vec<(String, String)>,
    ) -> PyResult<Task> {
        let (session, inbox) = (self.0.clone(), self.1.clone());
        inbox.forget_warnings();
        Task::start(&self.1, async move {
            Ok(Query(session.recipe(&name, &values, &inputs, None).await?, inbox))
        })
    }

    fn transcribe(
        &self,
        inputs: Vec<String>,
        output: String,
        given: KeywordValues,
    ) -> PyResult<Task> {
        self.job(|| keywords(given).transcribe(inputs, output))
    }

    fn run(
        &self,
        recipe: String,
        inputs: Vec<String>,
        output: String,
        parameters: Vec<(String, String)>,
        given: KeywordValues,
    ) -> PyResult<Task> {
        let mut job = Job::new(recipe, inputs, output);
        job.parameters = parameters;
        self.job(|| keywords(given).run(job))
    }

    /// The result is the splits, and the number of failed recordings.
    fn export(
        &self,
        source: String,
        output: String,
        format: String,
        given: KeywordValues,
    ) -> PyResult<Task> {
        self.operation(|session, monitor| async move {
            let export = keywords(given).export(source, output, &format)?;
            let done = export.run(Some(&session), &monitor).await?;
            let fields = |Split { name, files, rows, seconds, bytes, .. }| {
                (name, files, rows, seconds, bytes)
            };
            Ok((Vec::from_iter(done.splits.into_iter().map(fields)), done.failed))
        })
    }

    fn report(&self, folder: String, output: PathBuf) -> PyResult<Task> {
        let report = Report::new(folder, output);
        self.operation(|session, monitor| async move { report.run(Some(&session), &monitor).await })
    }

    fn html(&self, rows: Batches, caption: String) -> PyResult<Task> {
        let session = self.0.clone();
        Task::start(&self.1, async move { python::html(&session, &rows.joined()?, &caption).await })
    }

    /// Makes `rows` the table `name`. Without `rows`, it removes that table.
    fn register(&self, name: &str, rows: Option<Batches>) -> PyResult<()> {
        let register = || {
            self.0.context().deregister_table(name)?;
            let Some(Batches { schema, batches }) = rows else { return Ok(None) };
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
        py.detach(|| python::close(&self.0));
    }
}
