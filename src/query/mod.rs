//! SQL over audio: earrow's functions, table functions and inference operator in a DataFusion session.

mod engine;
mod errors;
mod functions;
mod inference;
mod options;
mod settings;
mod tables;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};

pub use self::engine::{Engine, Resources, Usage};
pub use self::functions::probe;
pub use self::inference::models_in;
pub use self::options::{Arguments, constant};
pub use self::settings::{Event, Observer, Settings};
pub use self::tables::TableFunction;
use crate::error::Result;

/// A DataFusion session with everything in this layer.
pub fn context(
    engine: &Arc<Engine>,
    settings: Settings,
    config: SessionConfig,
) -> Result<SessionContext> {
    let config = config
        .with_option_extension(settings)
        .with_information_schema(true)
        // It would scatter a recording's chunks. The inference operator is parallel within itself.
        .with_round_robin_repartition(false);
    let state = SessionStateBuilder::new_with_default_features()
        .with_config(config)
        .with_runtime_env(Arc::clone(&engine.runtime))
        .with_analyzer_rule(Arc::new(inference::LiftCalls))
        .with_optimizer_rule(Arc::new(inference::DropUnusedCalls))
        .with_query_planner(Arc::new(inference::Planner))
        .build();
    let mut context = SessionContext::new_with_state(state);
    datafusion_functions_json::register_all(&mut context)?;
    functions::register(&context, engine);
    tables::register(&context, engine);
    Ok(context)
}
