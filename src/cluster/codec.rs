//! Encoding plans for the trip from the client to the scheduler and the executors.

use std::sync::Arc;

use arrow::datatypes::DataType;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::config::ConfigOptions;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::TaskContext;
use datafusion::functions::datetime;
use datafusion::logical_expr::ScalarUDF;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};

use super::errors::VERSIONS_AGREE;
use super::step::{SignedUrls, Step, StepExec};
use crate::error::Error;
use crate::jobs::StoredSchema;

/// How a step begins: then come the version, a line break, and JSON.
const MAGIC: &str = "earrow ";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Encodes Ballista's own operators, and steps. It refuses a step from any other version of earrow.
#[derive(Debug, Default)]
pub struct Codec(BallistaPhysicalExtensionCodec);

impl Codec {
    /// A step without content, which a scheduler can only refuse. How it does so tells whether the
    /// versions agree.
    pub fn greeting() -> Vec<u8> {
        format!("{MAGIC}{VERSION}\n").into()
    }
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
        let [input] = inputs else { return Err(Error::invalid(VERSIONS_AGREE).into()) };
        let (step, signed, schema): (Step, SignedUrls, StoredSchema) =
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
