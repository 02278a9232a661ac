//! Table functions over corpora.

mod recordings;

use std::sync::Arc;

use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::prelude::SessionContext;

use self::recordings::Recordings;
use super::engine::Engine;
use super::options::Arguments;
use crate::error::Result;

type Open = fn(&Arguments<'_>, &Arc<Engine>) -> Result<Arc<dyn TableProvider>>;

/// A table function: how it is called, the most arguments it takes, and what opens its table.
#[derive(Debug)]
pub struct TableFunction {
    pub usage: &'static str,
    pub arguments: usize,
    pub open: Open,
}

impl TableFunction {
    pub fn register(&'static self, context: &SessionContext, engine: &Arc<Engine>) {
        let name = self.usage.split('(').next().unwrap_or(self.usage);
        context.register_udtf(name, Arc::new(Registered(self, Arc::clone(engine))));
    }
}

#[derive(Debug)]
struct Registered(&'static TableFunction, Arc<Engine>);

impl TableFunctionImpl for Registered {
    fn call_with_args(
        &self,
        call: TableFunctionArgs<'_, '_>,
    ) -> datafusion::error::Result<Arc<dyn TableProvider>> {
        let Self(function, engine) = self;
        Ok((function.open)(
            &Arguments::new(function.usage, function.arguments, call.exprs())?,
            engine,
        )?)
    }
}

const ALL: [&TableFunction; 1] =
    [&TableFunction { usage: "read_audio(input [, options])", arguments: 2, open: read_audio }];

pub fn register(context: &SessionContext, engine: &Arc<Engine>) {
    ALL.iter().for_each(|function| function.register(context, engine));
}

fn read_audio(arguments: &Arguments<'_>, engine: &Arc<Engine>) -> Result<Arc<dyn TableProvider>> {
    let options = arguments.options(1, &["layout"])?;
    let corpus = engine.corpus(&arguments.inputs()?, options.text("layout")?)?;
    let schema = corpus.recordings_schema(&engine.resolver)?;
    Ok(Recordings::table(corpus.shards().cloned().collect(), schema, engine))
}
