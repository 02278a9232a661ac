//! A window function that sees its whole partition at once, as a DataFusion UDF.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl,
};
use indicatif::HumanBytes;
use itertools::Itertools;

use crate::budget::Budget;
use crate::error::{About, Error, ErrorKind, Result};
use crate::query::manual::Page;

/// The definition of a window function.
#[derive(Debug)]
pub struct WindowFunction {
    pub page: Page,
    /// The types that arguments of these types are cast to, if it takes them.
    pub coerce: fn(&[DataType]) -> Option<Vec<DataType>>,
    /// The result's type, given those of the arguments.
    pub returns: fn(&[DataType]) -> DataType,
    /// The memory that it takes for these arguments, with DataFusion's copies of them. DataFusion does not count that.
    pub bytes: fn(&[ArrayRef]) -> usize,
    pub body: fn(&[ArrayRef]) -> Result<ArrayRef>,
}

impl WindowFunction {
    pub fn udf(&'static self, budget: Budget) -> WindowUDF {
        let signature = Signature::user_defined(Volatility::Immutable);
        WindowUDF::new_from_impl(Window {
            function: self,
            signature,
            room: budget.queries_and_models(),
        })
    }
}

#[derive(Clone, Debug)]
struct Window {
    function: &'static WindowFunction,
    signature: Signature,
    room: usize,
}

impl WindowUDFImpl for Window {
    fn name(&self) -> &str {
        self.function.page.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> DataFusionResult<Vec<DataType>> {
        let misuse = || Error::invalid(format!("expected {}", self.function.page.syntax)).into();
        (self.function.coerce)(types).ok_or_else(misuse)
    }

    fn field(&self, arguments: WindowUDFFieldArgs<'_>) -> DataFusionResult<FieldRef> {
        let types = arguments.input_fields().iter().map(|field| field.data_type().clone());
        Ok(Arc::new(Field::new(
            arguments.name(),
            (self.function.returns)(&types.collect_vec()),
            true,
        )))
    }

    fn partition_evaluator(
        &self,
        _: PartitionEvaluatorArgs<'_>,
    ) -> DataFusionResult<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(self.clone()))
    }
}

impl PartitionEvaluator for Window {
    fn evaluate_all(&mut self, columns: &[ArrayRef], rows: usize) -> DataFusionResult<ArrayRef> {
        let result = match (self.function.bytes)(columns) {
            bytes if bytes <= self.room => (self.function.body)(columns),
            bytes => {
                let [bytes, room] = [bytes, self.room].map(|bytes| HumanBytes(bytes as u64));
                let why = format!(
                    "{rows} rows take {bytes}, and --memory leaves queries {room}; raise it"
                );
                Err(Error::new(ErrorKind::OutOfMemory, why))
            }
        };
        Ok(result.about(self.name())?)
    }
}

impl PartialEq for Window {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Window {}

impl Hash for Window {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}
