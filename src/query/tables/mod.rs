//! Table functions over corpora.

mod recordings;

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::datasource::MemTable;
use datafusion::prelude::SessionContext;

use self::recordings::Recordings;
use super::engine::Engine;
use super::options::Arguments;
use crate::error::Result;
use crate::sources::layouts::Corpus;
use crate::sources::layouts::derived::{self, Naming};
use crate::sources::lists;
use crate::sources::store::Location;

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

const ALL: [&TableFunction; 5] = [
    &TableFunction { usage: "read_audio(input [, options])", arguments: 2, open: read_audio },
    &TableFunction { usage: "read_webdataset(input)", arguments: 1, open: read_webdataset },
    &TableFunction {
        usage: "read_derived(input, kind [, options])",
        arguments: 3,
        open: read_derived,
    },
    &TableFunction {
        usage: "read_lines(input)",
        arguments: 1,
        open: |arguments, engine| {
            in_memory(lists::read_lines(&arguments.inputs()?, &engine.resolver)?)
        },
    },
    &TableFunction {
        usage: "read_rttm(input)",
        arguments: 1,
        open: |arguments, engine| {
            in_memory(lists::read_rttm(&arguments.inputs()?, &engine.resolver)?)
        },
    },
];

pub fn register(context: &SessionContext, engine: &Arc<Engine>) {
    ALL.iter().for_each(|function| function.register(context, engine));
}

fn read_audio(arguments: &Arguments<'_>, engine: &Arc<Engine>) -> Result<Arc<dyn TableProvider>> {
    let options = arguments.options(1, &["layout"])?;
    let corpus = engine.corpus(&arguments.inputs()?, options.text("layout")?)?;
    Ok(Recordings::table(&corpus, corpus.recordings_schema(&engine.resolver)?, engine))
}

fn read_webdataset(
    arguments: &Arguments<'_>,
    engine: &Arc<Engine>,
) -> Result<Arc<dyn TableProvider>> {
    let corpus = engine.corpus(&arguments.inputs()?, Some("webdataset"))?;
    Ok(Recordings::table(&corpus, corpus.columns(&engine.resolver)?.into_schema(), engine))
}

fn read_derived(arguments: &Arguments<'_>, engine: &Arc<Engine>) -> Result<Arc<dyn TableProvider>> {
    let options = arguments.options(2, &["dir", "check"])?;
    let folder = options
        .text("dir")?
        .filter(|folder| !folder.is_empty())
        .map(Location::parse)
        .transpose()?;
    let naming = Naming { kind: arguments.text(1)?, folder };
    let corpus = Corpus::of(derived::find(
        &arguments.inputs()?,
        &naming,
        options.flag("check")?.unwrap_or(false),
        &engine.resolver,
    )?);
    Ok(Recordings::table(&corpus, corpus.columns(&engine.resolver)?.into_schema(), engine))
}

fn in_memory(rows: RecordBatch) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?))
}
