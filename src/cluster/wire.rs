//! What goes between the processes: steps, their constants, and errors.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::common::ScalarValue;
use datafusion::config::ConfigOptions;
use datafusion::error::{DataFusionError, Result as DataFusionResult};
use datafusion::execution::TaskContext;
use datafusion::functions::datetime;
use datafusion::logical_expr::ScalarUDF;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use datafusion_proto::protobuf;
use prost::Message;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::step::{Signed, Step, StepExec};
use crate::error::{Error, ErrorKind, Result};
use crate::jobs::StoredSchema;

/// How a step begins: then come the version, a line break, and JSON.
const MAGIC: &str = "earrow ";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Ballista's own operators, and steps. It refuses a step from any other version of earrow.
#[derive(Debug, Default)]
pub struct Codec(BallistaPhysicalExtensionCodec);

impl Codec {
    /// A step without content, which a scheduler can only refuse. How it does so tells whether the versions agree.
    pub fn greeting() -> Vec<u8> {
        format!("{MAGIC}{VERSION}\n").into()
    }

    pub const WELCOME: &str = "the versions agree";
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> DataFusionResult<()> {
        let Some(exec) = node.downcast_ref::<StepExec>() else {
            return self.0.try_encode(node, bytes, converter);
        };
        bytes.extend(Self::greeting());
        Ok(serde_json::to_writer(bytes, &(&exec.step, &exec.signed, StoredSchema(node.schema())))
            .map_err(Error::internal)?)
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let text = std::str::from_utf8(bytes).ok();
        let Some((version, json)) =
            text.and_then(|text| text.strip_prefix(MAGIC)?.split_once('\n'))
        else {
            return self.0.try_decode(bytes, inputs, context, converter);
        };
        if version != VERSION {
            let why = format!(
                "earrow {version} cannot work with earrow {VERSION}; install one version on all machines"
            );
            return Err(Error::invalid(why).into());
        }
        let [input] = inputs else { return Err(Error::invalid(Self::WELCOME).into()) };
        let (step, signed, schema): (Step, Signed, StoredSchema) =
            serde_json::from_str(json).map_err(Error::internal)?;
        Ok(StepExec::signed_plan(step, signed, Arc::clone(input), schema.0))
    }

    /// `to_timestamp` and its like take the time zone when it is set, so their names do not say what they do.
    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> DataFusionResult<()> {
        if function.inner().with_updated_config(&ConfigOptions::new()).is_some()
            && let Ok(DataType::Timestamp(_, Some(zone))) = function.return_type(&[DataType::Int64])
        {
            bytes.extend(zone.bytes());
        }
        Ok(())
    }

    fn try_decode_udf(&self, name: &str, zone: &[u8]) -> DataFusionResult<Arc<ScalarUDF>> {
        let mut config = ConfigOptions::new();
        config.execution.time_zone = Some(String::from_utf8_lossy(zone).into());
        let plain = datetime::functions().into_iter().find(|function| function.name() == name);
        let zoned = plain.and_then(|function| function.inner().with_updated_config(&config));
        Ok(Arc::new(
            zoned.ok_or_else(|| Error::invalid(format!("the cluster has no function {name}")))?,
        ))
    }
}

/// Each in DataFusion's own encoding.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Constants(Vec<Vec<u8>>);

impl Constants {
    pub fn new(values: &[ScalarValue]) -> Result<Self> {
        let encode =
            |value| protobuf::ScalarValue::try_from(value).map(|value| value.encode_to_vec());
        values.iter().map(encode).collect::<Result<_, _>>().map(Self).map_err(Error::invalid)
    }

    pub fn values(&self) -> Result<Vec<ScalarValue>> {
        let decode = |bytes: &Vec<u8>| {
            let value = protobuf::ScalarValue::decode(&bytes[..]).map_err(Error::internal)?;
            ScalarValue::try_from(&value).map_err(Error::internal)
        };
        self.0.iter().map(decode).collect()
    }
}

/// Ballista tries a task again only if its error is rooted in an `IoError`. An error that is not
/// earrow's own may be a lost shuffle file, which Ballista must be able to recognise.
pub fn to_ballista(error: DataFusionError) -> DataFusionError {
    let mut causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    match causes.find_map(|cause| cause.downcast_ref::<Error>()) {
        Some(ours) if matches!(ours.kind(), ErrorKind::Io | ErrorKind::Missing) => {
            DataFusionError::IoError(ours.clone().into())
        }
        _ => error,
    }
}

/// The error in a scheduler's `report`, which has it in the form of `{:?}`.
pub fn from_ballista(report: &str) -> Error {
    static OURS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"Error \{ kind: (\w+), message: ("(?:[^"\\]|\\.)*")"#)
            .expect("it is a constant")
    });
    static OF_SQL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\((?:ArrowError|Execution)\((?:\w+\()?("(?:[^"\\]|\\.)*"|\w+)"#)
            .expect("it is a constant")
    });
    let unquote = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| text.to_owned());
    let Some(found) = OURS.captures(report) else {
        return match OF_SQL.captures(report) {
            Some(found) => Error::data(unquote(&found[1])),
            None => Error::new(ErrorKind::Io, report.trim()).about("the cluster"),
        };
    };
    use ErrorKind::{Data, Internal, Invalid, Io, Missing, Model, OutOfMemory};
    let kinds = [Invalid, Data, Missing, Io, Model, OutOfMemory].into_iter();
    let kind = { kinds }.find(|kind| format!("{kind:?}") == found[1]).unwrap_or(Internal);
    Error::new(kind, unquote(&found[2]))
}
