//! `earrow._native`. Nothing here blocks: each call starts a [`Task`], which the Python side waits
//! for in short steps, so that Ctrl-C and progress are Python's business.

mod rows;
mod session;
mod task;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use earrow::python;
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::rows::{Batches, Query, Stream};
    #[pymodule_export]
    use crate::session::Session;
    #[pymodule_export]
    use crate::task::{Failure, Task};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| earrow::cli::main(arguments))
    }

    #[pyfunction]
    fn use_python_path(prefix: PathBuf, folders: Vec<PathBuf>) {
        python::use_python_path(prefix, folders);
    }

    #[pyfunction]
    fn text(rows: Batches, width: usize) -> PyResult<String> {
        rows.joined().and_then(|rows| python::text(&rows, width)).map_err(crate::task::failure)
    }
}
