//! Running the report's queries, and reading their few rows.

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::prelude::SessionContext;

use crate::error::Result;

pub async fn rows(context: &SessionContext, query: &str) -> Result<RecordBatch> {
    let stream = context.sql(query).await?.execute_stream().await?;
    let schema = stream.schema();
    Ok(concat_batches(&schema, &datafusion::physical_plan::common::collect(stream).await?)?)
}

pub fn numbers(rows: &RecordBatch, column: usize) -> Result<Vec<Option<f64>>> {
    Ok(cast(rows.column(column), &DataType::Float64)?
        .as_primitive::<Float64Type>()
        .iter()
        .collect())
}

pub fn texts(rows: &RecordBatch, column: usize) -> Result<Vec<Option<String>>> {
    let texts = cast(rows.column(column), &DataType::Utf8)?;
    Ok(texts.as_string::<i32>().iter().map(|text| text.map(String::from)).collect())
}
