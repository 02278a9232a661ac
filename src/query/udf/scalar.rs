//! From a [`Function`] to a DataFusion UDF.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, new_null_array};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{
    ColumnarValue, DocSection, Documentation, Expr, ScalarFunctionArgs, ScalarUDFImpl, Signature,
    Volatility, lit,
};
use itertools::Itertools;

use super::audio_arg::AudioArg;
use super::call::Call;
use super::function::{Argument, Body, Function, SECOND_ARGUMENT};
use super::row::Row;
use super::user::UserCall;
use crate::error::{Error, Result};
use crate::nn::ModelId;
use crate::query::engine::Engine;
use crate::query::options::{Options, constant};
use crate::query::settings::Settings;
use crate::query::user::UserFunction;

/// The option that seeds a row's randomness.
const KEY: &str = "key";
/// The options that may come from columns, in any function that has them.
pub const PER_ROW: [&str; 3] = [KEY, "language", "tstart"];

const SECTION: DocSection =
    DocSection { include: true, label: "Audio Functions", description: None };

/// A function that is built in, or one that a program has added.
enum Definition {
    BuiltIn(&'static Function),
    Added(Box<Function>),
}

impl std::ops::Deref for Definition {
    type Target = Function;

    fn deref(&self) -> &Function {
        match self {
            Self::BuiltIn(function) => function,
            Self::Added(function) => function,
        }
    }
}

pub struct Udf {
    function: Definition,
    engine: Arc<Engine>,
    signature: Signature,
    documentation: Documentation,
}

impl Udf {
    pub fn new(function: &'static Function, engine: Arc<Engine>) -> Self {
        Self::of(Definition::BuiltIn(function), engine)
    }

    pub fn added(function: &Arc<UserFunction>, engine: Arc<Engine>) -> Self {
        let function = Function {
            name: function.name,
            syntax: "one argument, which is audio",
            description: "A function that this program has added.",
            example: "",
            arguments: &[Argument::Audio],
            constants: &[],
            options: &[],
            returns: || DataType::Null,
            body: Body::User(Arc::clone(function)),
        };
        Self::of(Definition::Added(Box::new(function)), engine)
    }

    fn of(function: Definition, engine: Arc<Engine>) -> Self {
        let documentation = Documentation::builder(SECTION, function.description, function.syntax)
            .with_sql_example(function.example)
            .build();
        Self {
            function,
            engine,
            signature: Signature::user_defined(Volatility::Stable),
            documentation,
        }
    }

    /// The function and arguments of `expr`, if it calls one of earrow's.
    pub fn in_expr(expr: &Expr) -> Option<(&Self, &[Expr])> {
        let Expr::ScalarFunction(call) = expr else { return None };
        Some((call.func.inner().downcast_ref::<Self>()?, &call.args))
    }

    pub fn reads_audio(&self) -> bool {
        matches!(self.function.body, Body::Audio(_) | Body::User(_))
    }

    fn returns(&self) -> DataType {
        match &self.function.body {
            Body::User(function) => function.returns.clone(),
            _ => (self.function.returns)(),
        }
    }

    /// The trailing `arguments`, which must be constants.
    pub fn constants_in<'a, T>(&self, arguments: &'a [T]) -> &'a [T] {
        arguments.get(self.function.arguments.len()..).unwrap_or_default()
    }

    /// The name and the value of the argument after the audio, if a function that reads audio has one.
    pub fn second_argument(&self, arguments: &[Expr]) -> Vec<Expr> {
        let second = arguments.iter().take(self.function.arguments.len()).nth(1);
        second.into_iter().flat_map(|second| [lit(SECOND_ARGUMENT), second.clone()]).collect()
    }

    fn options(&self, constants: &[ScalarValue]) -> Result<Options> {
        let Function { name, constants: names, .. } = &*self.function;
        Ok(Options::new(name, &self.function.page().option_names(), constants.get(names.len()))?
            .with(names.iter().copied().zip(constants)))
    }

    /// Checks `constants`, and for a function that reads audio gives the call that they make.
    pub fn bind(&self, constants: &[ScalarValue], settings: &Settings) -> Result<Option<Call>> {
        self.bind_options(&self.options(constants)?, constants, settings)
    }

    fn bind_options(
        &self,
        options: &Options,
        constants: &[ScalarValue],
        settings: &Settings,
    ) -> Result<Option<Call>> {
        let bound = match &self.function.body {
            Body::Pure(bind) | Body::WithModel(bind, _) => {
                return bind(options, &self.engine).map(|_| None);
            }
            Body::Audio(bind) => bind(options, &self.engine, settings)?,
            Body::User(function) => Box::new(UserCall::new(function, &self.engine)),
        };
        Ok(Some(Call::new(
            self.function.name,
            constants,
            self.returns(),
            bound,
            &self.engine,
            settings,
        )))
    }

    /// The model of a function that reads no audio, if it has one.
    pub fn model(&self, arguments: &[Expr]) -> Result<Option<ModelId>> {
        let Body::WithModel(_, model) = self.function.body else { return Ok(None) };
        let constants: Option<Vec<_>> = self.constants_in(arguments).iter().map(constant).collect();
        model(&self.options(&constants.ok_or_else(|| self.not_constant())?)?, &self.engine)
            .map(Some)
    }

    pub fn not_constant(&self) -> Error {
        let per_row = PER_ROW.iter().filter(|name| self.takes(name)).join(" and ");
        let except = if per_row.is_empty() { per_row } else { format!(", except {per_row}") };
        Error::invalid(format!("{}: options must be constants{except}", self.function.name))
    }

    fn takes(&self, option: &str) -> bool {
        self.function.options.iter().any(|(name, ..)| *name == option)
    }

    /// Takes from `options` those that may differ from row to row and for which `varies`, and leaves
    /// NULL in their place. Gives their names and values in turn.
    pub fn take_per_row(
        &self,
        options: &mut Expr,
        varies: impl Fn(&mut Expr) -> bool,
    ) -> Vec<Expr> {
        let mut taken = Vec::new();
        if let Expr::ScalarFunction(structure) = options
            && structure.name() == "named_struct"
        {
            for [name, value] in structure.args.as_chunks_mut().0 {
                if PER_ROW.iter().any(|&known| *name == lit(known) && self.takes(known))
                    && varies(value)
                {
                    taken.extend([name.clone(), std::mem::replace(value, lit(ScalarValue::Null))]);
                }
            }
        }
        taken
    }

    fn invoke(&self, arguments: &ScalarFunctionArgs) -> Result<ArrayRef> {
        if arguments.number_rows == 0 {
            return Ok(new_null_array(arguments.return_type(), 0));
        }
        // The analyzer has seen to it that only the per-row options differ from row to row.
        let constant = |value: &ColumnarValue| match value {
            ColumnarValue::Scalar(value) => Ok(value.clone()),
            ColumnarValue::Array(options) if PER_ROW.iter().any(|name| self.takes(name)) => {
                Ok(ScalarValue::try_from_array(options, 0)?)
            }
            ColumnarValue::Array(_) => Err(self.not_constant()),
        };
        let constants =
            self.constants_in(&arguments.args).iter().map(constant).collect::<Result<Vec<_>>>()?;
        let columns = arguments.args[..self.function.arguments.len()]
            .iter()
            .map(|value| value.to_array(arguments.number_rows));
        let mut columns = columns.collect::<DataFusionResult<Vec<_>>>()?;
        let given = self.constants_in(&arguments.args).last();
        let options = self.options(&constants)?;
        if let Body::Pure(bind) | Body::WithModel(bind, _) = self.function.body {
            if self.takes(KEY) {
                let given = given.map(|given| given.to_array(arguments.number_rows)).transpose()?;
                let key =
                    given.and_then(|given| given.as_struct_opt()?.column_by_name(KEY).cloned());
                columns.push(
                    key.unwrap_or_else(|| new_null_array(&DataType::Utf8, arguments.number_rows)),
                );
            }
            return bind(&options, &self.engine)?(&columns);
        }
        // Only where a call cannot have an operator of its own, as in VALUES.
        let (options, per_row) = match given {
            Some(ColumnarValue::Array(given)) => (options.without(&PER_ROW), given.as_struct_opt()),
            _ => (options, None),
        };
        let per_row = per_row
            .into_iter()
            .flat_map(|all| all.column_names().into_iter().zip(all.columns().to_vec()));
        let per_row = per_row
            .chain(columns.get(1).map(|second| (SECOND_ARGUMENT, Arc::clone(second))))
            .collect_vec();
        let per_row = (!per_row.is_empty()).then(|| StructArray::try_from(per_row)).transpose()?;
        let call =
            self.bind_options(&options, &constants, &Settings::of(&arguments.config_options))?;
        call.ok_or_else(|| Error::internal("an audio function made no call"))?.evaluate_now(
            Row::from_arrays(&columns[0], per_row.as_ref().map(|all| all as &dyn Array))?,
        )
    }

    fn misuse(&self, problem: &str) -> Error {
        Error::invalid(format!("{problem}; expected {}", self.function.syntax))
    }
}

fn is_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => is_text(values),
        other => other.is_string() || other.is_null(),
    }
}

impl ScalarUDFImpl for Udf {
    fn name(&self) -> &str {
        self.function.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> DataFusionResult<Vec<DataType>> {
        let required = self.function.arguments.len();
        if !(required
            ..=required
                + self.function.constants.len()
                + usize::from(!self.function.options.is_empty()))
            .contains(&types.len())
        {
            return Err(self.misuse("wrong number of arguments").into());
        }
        let coerce = |(position, given): (usize, &DataType)| match self
            .function
            .arguments
            .get(position)
        {
            Some(Argument::Audio) if AudioArg::accepts(given) => Ok(given.clone()),
            Some(Argument::Float) if given.is_numeric() || given.is_null() => Ok(DataType::Float64),
            Some(Argument::Integer) if given.is_integer() || given.is_null() => Ok(DataType::Int64),
            Some(Argument::List) => match given {
                DataType::List(item)
                | DataType::LargeList(item)
                | DataType::FixedSizeList(item, _) => Ok(DataType::List(Arc::clone(item))),
                DataType::Null => Ok(DataType::new_list(DataType::Null, true)),
                _ => Err(self.misuse(&format!("argument {} is {given}, not a list", position + 1))),
            },
            Some(Argument::Text) if is_text(given) => Ok(DataType::Utf8),
            Some(Argument::Any) => Ok(given.clone()),
            Some(_) => Err(self.misuse(&format!("argument {} cannot be {given}", position + 1))),
            None => Ok(given.clone()),
        };
        Ok(types.iter().enumerate().map(coerce).collect::<Result<_>>()?)
    }

    fn return_type(&self, _: &[DataType]) -> DataFusionResult<DataType> {
        Ok(self.returns())
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> DataFusionResult<ColumnarValue> {
        Ok(ColumnarValue::Array(self.invoke(&arguments)?))
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.documentation)
    }
}

impl std::fmt::Debug for Udf {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.function.name)
    }
}

impl PartialEq for Udf {
    fn eq(&self, other: &Self) -> bool {
        self.function.name == other.function.name
    }
}

impl Eq for Udf {}

impl Hash for Udf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.function.name.hash(state);
    }
}
