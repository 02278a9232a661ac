//! Rows on their way to and from Python, through Arrow's C stream interface.

use std::ffi::CStr;
use std::sync::Arc;

use arrow::array::{
    Float32Array, LargeListArray, RecordBatch, RecordBatchIterator, RecordBatchReader,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, SchemaRef};
use arrow::ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream};
use earrow::datafusion::execution::SendableRecordBatchStream;
use earrow::datafusion::prelude::DataFrame;
use earrow::python::Inbox;
use futures::TryStreamExt;
use futures::lock::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::task::{Task, failure};

const CAPSULE: &CStr = c"arrow_array_stream";

/// Record batches and their schema. As an argument, it takes any object with `__arrow_c_stream__`.
#[pyclass(frozen)]
pub struct Batches {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

impl From<RecordBatch> for Batches {
    fn from(batch: RecordBatch) -> Self {
        Self { schema: batch.schema(), batches: vec![batch] }
    }
}

impl Batches {
    /// One column, with a list for each of `clips`.
    pub fn of_samples(clips: &[Vec<f32>]) -> Self {
        let (item, offsets) = (
            Field::new_list_field(DataType::Float32, true),
            OffsetBuffer::from_lengths(clips.iter().map(Vec::len)),
        );
        let lists = LargeListArray::new(
            Arc::new(item),
            offsets,
            Arc::new(Float32Array::from(clips.concat())),
            None,
        );
        RecordBatch::try_from_iter([("samples", Arc::new(lists) as _)])
            .expect("there is one column")
            .into()
    }

    pub fn joined(&self) -> earrow::Result<RecordBatch> {
        Ok(arrow::compute::concat_batches(&self.schema, &self.batches)?)
    }
}

#[pymethods]
impl Batches {
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer keep to its own.
        drop(requested_schema);
        let batches = self.batches.clone().into_iter().map(Ok);
        let reader = RecordBatchIterator::new(batches, Arc::clone(&self.schema));
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), CAPSULE)
    }
}

impl FromPyObject<'_, '_> for Batches {
    type Error = PyErr;

    fn extract(table: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let capsule = table.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        let stream = capsule.pointer_checked(Some(CAPSULE))?;
        // SAFETY: a capsule of this name holds a stream. It is moved out, and marked as released there.
        let reader = unsafe { ArrowArrayStreamReader::from_raw(stream.cast().as_ptr()) };
        let rows = reader.and_then(|reader| {
            Ok(Self { schema: reader.schema(), batches: reader.collect::<Result<_, _>>()? })
        });
        rows.map_err(|error| failure(error.into()))
    }
}

/// A planned query, which can be run any number of times.
#[pyclass(frozen)]
pub struct Query(pub DataFrame, pub Inbox);

#[pymethods]
impl Query {
    fn no_rows(&self) -> Batches {
        Batches { schema: Arc::clone(self.0.schema().inner()), batches: Vec::new() }
    }

    fn start(&self) -> PyResult<Task> {
        let (query, inbox) = (self.0.clone(), self.1.clone());
        Task::start(&self.1, async {
            Ok(Stream(Arc::new(Mutex::new(query.execute_stream().await?)), inbox))
        })
    }
}

/// A running query. Dropping it stops the query.
#[pyclass(frozen)]
pub struct Stream(Arc<Mutex<SendableRecordBatchStream>>, Inbox);

#[pymethods]
impl Stream {
    /// One batch, or `None` at the end.
    fn next(&self) -> PyResult<Task> {
        let stream = Arc::clone(&self.0);
        Task::start(&self.1, async move {
            let batch = stream.lock().await.try_next().await?;
            Ok(batch.map(Batches::from))
        })
    }
}
