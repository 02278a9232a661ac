//! SQL over audio: earrow's functions, table functions and inference operator in a DataFusion session.

pub mod chains;
mod engine;
mod errors;
mod from_first;
mod functions;
mod inference;
mod manual;
mod options;
pub mod parameters;
mod settings;
mod stores;
mod tables;
mod udf;
mod user;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};

pub use self::engine::{Engine, Resources, Usage};
pub use self::functions::{Turns, Word, pages as function_pages, register_user_function};
#[cfg(feature = "cluster")]
pub use self::inference::Lifted;
pub use self::inference::{decodes_audio, models_in};
pub use self::manual::{Page, SEED};
pub use self::options::{Arguments, constant};
pub use self::settings::{Event, Observer, Settings};
pub use self::tables::{ALL as TABLE_FUNCTIONS, Recordings, TableFunction};
pub use self::udf::{AudioArg, bytes_of, probe, probe_all};
pub use self::user::{UserBody, UserFunction};
use crate::error::Result;

/// A DataFusion session with everything in this layer.
pub fn context(
    engine: &Arc<Engine>,
    settings: Settings,
    config: SessionConfig,
) -> Result<SessionContext> {
    // Round robin would scatter a recording's chunks. The inference operator is parallel within itself.
    let config = config.with_information_schema(true).with_round_robin_repartition(false);
    let context = SessionContext::new_with_config_rt(config, Arc::clone(&engine.runtime));
    install(&context, engine, settings).map(|()| context)
}

/// Adds everything in this layer to `context`.
pub fn install(context: &SessionContext, engine: &Arc<Engine>, settings: Settings) -> Result<()> {
    let mut state = context.state();
    state.config_mut().options_mut().extensions.insert(settings);
    let planner = inference::Planner { other: Arc::clone(state.query_planner()) };
    let mut state = SessionStateBuilder::new_from_existing(state)
        .with_session_id(context.session_id())
        .with_analyzer_rule(Arc::new(inference::LiftCalls))
        .with_optimizer_rule(Arc::new(inference::DropUnusedCalls))
        .with_query_planner(Arc::new(planner))
        .build();
    datafusion_functions_json::register_all(&mut state)?;
    *context.state_ref().write() = state;
    functions::register(context, engine);
    tables::register(context, engine);
    Ok(())
}
