//! Work that goes on without the interpreter's lock.

use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use earrow::Monitor;
use earrow::python::{Inbox, MessageKind};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyException, PyRuntimeError};
use pyo3::prelude::*;
use tokio::runtime::Runtime;

pyo3::create_exception!(earrow._native, Failure, PyException, "An error's kind and its message.");

pub fn failure(error: earrow::Error) -> PyErr {
    Failure::new_err((format!("{:?}", error.kind()), error.to_string()))
}

type Outcome = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;

#[pyclass(frozen)]
pub struct Task {
    outcome: Mutex<Receiver<Outcome>>,
    monitor: Monitor,
    inbox: Inbox,
}

impl Task {
    /// Starts `work`, which is dropped if the task is stopped.
    pub fn start<T>(
        inbox: &Inbox,
        work: impl Future<Output = earrow::Result<T>> + Send + 'static,
    ) -> PyResult<Self>
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        Self::stoppable(inbox, |monitor| async move {
            monitor.stop_token().run_until_cancelled(work).await.transpose()
        })
    }

    /// Starts work that stops itself when its [`Monitor`] is told to.
    pub fn stoppable<T, F>(inbox: &Inbox, work: impl FnOnce(Monitor) -> F) -> PyResult<Self>
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
        F: Future<Output = earrow::Result<T>> + Send + 'static,
    {
        let (runtime, monitor, (reply, outcome)) =
            (runtime()?, Monitor::default(), sync_channel(1));
        let (work, listening) = (work(monitor.clone()), inbox.clone());
        // Planning blocks while it lists a corpus or fetches a model, so it has a thread to itself.
        runtime.spawn_blocking(move || {
            let done = listening.during(|| runtime.block_on(work));
            let _ =
                reply.send(Box::new(|py: Python<'_>| done.map_err(failure)?.into_py_any(py)) as _);
        });
        Ok(Self { outcome: Mutex::new(outcome), monitor, inbox: inbox.clone() })
    }
}

#[pymethods]
impl Task {
    /// Waits up to `seconds`. Gives a list of the result, or an empty one if there is none yet.
    fn wait(&self, py: Python<'_>, seconds: f64) -> PyResult<Vec<Py<PyAny>>> {
        let outcome = py.detach(|| {
            let outcome = self.outcome.lock().unwrap_or_else(PoisonError::into_inner);
            outcome.recv_timeout(Duration::from_secs_f64(seconds))
        });
        match outcome {
            Ok(outcome) => Ok(vec![outcome(py)?]),
            Err(RecvTimeoutError::Timeout) => Ok(Vec::new()),
            Err(RecvTimeoutError::Disconnected) => {
                Err(Failure::new_err(("Internal", "internal error: a query panicked")))
            }
        }
    }

    /// The session's messages since the last call, and then the task's progress, each with its kind.
    fn messages(&self) -> Vec<(&'static str, String)> {
        let name = |kind| match kind {
            MessageKind::Info => "info",
            MessageKind::Warning => "warning",
            MessageKind::Progress => "progress",
        };
        let progress = self.monitor.progress().map(|now| (MessageKind::Progress, now.to_string()));
        let messages = self.inbox.take().into_iter().chain(progress);
        messages.map(|(kind, line)| (name(kind), line)).collect()
    }

    fn stop(&self) {
        self.monitor.stop_token().cancel();
    }
}

fn runtime() -> PyResult<&'static Runtime> {
    static RUNTIME: OnceLock<(u32, std::io::Result<Runtime>)> = OnceLock::new();
    let start = || {
        tokio::runtime::Builder::new_multi_thread().thread_stack_size(8 << 20).enable_all().build()
    };
    match RUNTIME.get_or_init(|| (std::process::id(), start())) {
        // The threads stayed in the parent, and would be waited for forever.
        (owner, _) if *owner != std::process::id() => Err(PyRuntimeError::new_err(
            "earrow was used before this process was forked; start processes with the method 'spawn'",
        )),
        (_, runtime) => {
            runtime.as_ref().map_err(|error| PyRuntimeError::new_err(error.to_string()))
        }
    }
}
