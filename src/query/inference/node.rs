//! The logical plan node: its input's columns, and then the result of one call.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::{Column, DFSchema, DFSchemaRef, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

use crate::query::udf::Call;

#[derive(Debug)]
pub struct Inference {
    pub input: LogicalPlan,
    pub call: Call,
    pub audio: Column,
    /// The name of the result, which is unique in the plan and so stands for the call.
    pub output: String,
    schema: DFSchemaRef,
}

impl Inference {
    pub fn new(input: LogicalPlan, call: Call, audio: Column, output: String) -> Result<Self> {
        let result = DFSchema::from_unqualified_fields(
            vec![Field::new(&output, call.data_type().clone(), true)].into(),
            HashMap::new(),
        )?;
        let schema = Arc::new(input.schema().join(&result)?);
        Ok(Self { input, call, audio, output, schema })
    }

    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(extension) = plan else { return None };
        extension.node.as_any().downcast_ref()
    }

    pub fn into_plan(self) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(self) })
    }

    fn identity(&self) -> (&str, &Column, &LogicalPlan) {
        (&self.output, &self.audio, &self.input)
    }
}

impl UserDefinedLogicalNodeCore for Inference {
    fn name(&self) -> &str {
        "Inference"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        vec![Expr::Column(self.audio.clone())]
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Inference: {:?}({}) AS {}", self.call, self.audio, self.output)
    }

    fn with_exprs_and_inputs(
        &self,
        mut exprs: Vec<Expr>,
        mut inputs: Vec<LogicalPlan>,
    ) -> Result<Self> {
        match (exprs.pop().map(Expr::unalias), inputs.pop()) {
            (Some(Expr::Column(audio)), Some(input)) => {
                Self::new(input, self.call.clone(), audio, self.output.clone())
            }
            _ => internal_err!("an Inference node takes one column of one input"),
        }
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        [self.output.clone()].into()
    }

    fn necessary_children_exprs(&self, outputs: &[usize]) -> Option<Vec<Vec<usize>>> {
        let passed = self.input.schema().fields().len();
        Some(vec![outputs.iter().copied().filter(|&index| index < passed).collect()])
    }

    fn supports_limit_pushdown(&self) -> bool {
        true
    }
}

impl PartialEq for Inference {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Inference {}

impl PartialOrd for Inference {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.identity().partial_cmp(&other.identity())
    }
}

impl Hash for Inference {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
