//! A session's tables, queries and commands.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use earrow::datafusion::datasource::MemTable;
use earrow::python::{self, Inbox, Keyword, Keywords};
use earrow::{
    Correct, Corrections, History, Job, Monitor, Relabel, Removal, Remove, Report, Split, Undo,
    Which,
};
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

/// A table of corrections, or the path of one.
#[derive(FromPyObject)]
enum Fixes {
    File(String),
    Rows(Batches),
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

    fn report(&self, source: String, output: PathBuf, given: KeywordValues) -> PyResult<Task> {
        self.operation(|session, monitor| async move {
            keywords(given).report(Report::new(source, output))?.run(Some(&session), &monitor).await
        })
    }

    fn correct(&self, folder: String, fixes: Fixes) -> PyResult<Task> {
        self.operation(|session, _| async move {
            let fixes = match fixes {
                Fixes::File(path) => Corrections::File(path),
                Fixes::Rows(rows) => Corrections::Rows(rows.joined()?),
            };
            Correct::new(folder, fixes).run(Some(&session)).await
        })
    }

    fn relabel(
        &self,
        folder: String,
        condition: String,
        model: String,
        given: KeywordValues,
    ) -> PyResult<Task> {
        self.operation(|session, monitor| async move {
            keywords(given)
                .relabel(Relabel::new(folder, condition, model))?
                .run(Some(&session), &monitor)
                .await
        })
    }

    /// Removes the recordings for `condition`, or without one those that are missing. The result is their number.
    fn remove(&self, folder: String, condition: Option<String>, is_agreed: bool) -> PyResult<Task> {
        let agree = move |removal: &Removal| match is_agreed {
            true => Ok(()),
            false => Err(python::not_agreed(removal)),
        };
        let remove = Remove::new(folder, condition.map_or(Which::Missing, Which::Where));
        self.operation(|session, _| async move {
            Ok(remove.run(Some(&session), agree).await?.recordings.len())
        })
    }

    fn undo(&self, folder: String, change: Option<usize>) -> PyResult<Task> {
        let mut undo = Undo::new(folder);
        undo.change = change;
        self.operation(|session, _| async move { undo.run(Some(&session)).await })
    }

    /// The result is the changes, and the corrections that no longer match.
    fn history(&self, folder: String) -> PyResult<Task> {
        Task::start(&self.1, async move {
            let History { changes, unmatched, .. } = History::of(&folder)?;
            let changes = changes
                .into_iter()
                .map(|c| (c.number, c.time, c.command, c.rows, c.state, c.description));
            let unmatched =
                unmatched.into_iter().map(|u| (u.number, u.key, u.tstart, u.tend, u.text));
            Ok((Vec::from_iter(changes), Vec::from_iter(unmatched)))
        })
    }

    /// `call` takes a table of one column of samples, and gives one like `returns`.
    fn create_function(
        &self,
        name: &str,
        call: Py<PyAny>,
        returns: Batches,
        rate: u32,
        batch_size: NonZeroUsize,
    ) -> PyResult<()> {
        let body = move |clips: &[Vec<f32>]| {
            let values = Python::attach(|py| {
                let values = call
                    .call1(py, (Batches::of_samples(clips),))
                    .and_then(|values| values.extract::<Batches>(py));
                values.map_err(|error| error.value(py).to_string())
            });
            Ok(Arc::clone(values?.joined().map_err(|error| error.to_string())?.column(0)))
        };
        let returns = returns.schema.field(0).data_type();
        python::create_function(&self.0, name, returns, rate, batch_size, Box::new(body))
            .map_err(failure)
    }

    fn with_references(&self, rows: Batches) -> PyResult<Task> {
        let session = self.0.clone();
        Task::start(&self.1, async move {
            python::with_references(&session, &rows.joined()?).map(Batches::from)
        })
    }

    fn save_as_input(&self, rows: Batches, folder: String) -> PyResult<Task> {
        let session = self.0.clone();
        Task::start(
            &self.1,
            async move { python::save_as_input(&session, &rows.joined()?, &folder) },
        )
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
