//! A call that has an operator of its own, described so that another process can make it.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::UserDefinedLogicalNode;
use datafusion::physical_plan::ExecutionPlan;

use super::exec::InferenceExec;
use super::node::Inference;
use crate::error::{Error, Result};
use crate::query::functions::named;
use crate::query::user::not_on_a_cluster;
use crate::query::{Engine, Settings};

pub struct Lifted {
    pub function: String,
    pub constants: Vec<ScalarValue>,
    /// The position of its argument among the input's columns.
    pub audio: usize,
    /// The input's columns, and then the result.
    pub schema: SchemaRef,
}

impl Lifted {
    /// The call that `node` makes over `input`, if it makes one.
    pub fn of(
        node: &dyn UserDefinedLogicalNode,
        input: &Arc<dyn ExecutionPlan>,
    ) -> Result<Option<Self>> {
        let Some(node) = node.as_any().downcast_ref::<Inference>() else { return Ok(None) };
        if node.call.is_local() {
            return Err(not_on_a_cluster(node.call.name()));
        }
        let audio = node.input.schema().index_of_column(&node.audio)?;
        Ok(Some(Self {
            function: node.call.name().into(),
            constants: node.call.constants().into(),
            schema: InferenceExec::new(Arc::clone(input), node.call.clone(), audio, &node.output)
                .schema(),
            audio,
        }))
    }

    /// The operator that makes the call over `input`. It loads the call's model, if that has one.
    pub fn operator(
        &self,
        input: Arc<dyn ExecutionPlan>,
        engine: &Arc<Engine>,
        settings: &Settings,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let call =
            named(&self.function, engine).map(|function| function.bind(&self.constants, settings));
        let call = call.transpose()?.flatten().ok_or_else(|| Error::internal(&self.function))?;
        call.load()?;
        let output = self.schema.field(self.schema.fields().len() - 1).name();
        Ok(Arc::new(InferenceExec::new(input, call, self.audio, output)))
    }
}
