//! A recipe made ready to run: checked, with its schema, its models and the fields that it reads.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::MemTable;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{self, Expr, LogicalPlan};
use datafusion::physical_plan::common::collect;
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use itertools::Itertools;

use super::carried::CarriedFields;
use super::{fields, roots};
use crate::error::{About, Error, Result};
use crate::jobs::log::{Origin, storable};
use crate::jobs::recipe::lineage::{Lineage, RECORDINGS, named_audio, scans, side_inputs, trace};
use crate::jobs::recipe::{ParameterValues, Recipe};
use crate::jobs::tables;
use crate::nn::ModelId;
use crate::query::{self, Engine, Observer, Recordings, Settings};
use crate::sources::columns::Projection;
use crate::sources::layouts::Corpus;
use crate::sources::record::{AUDIO, Record, Wanted};

/// A join holds rows back until it has this many, and the audio behind them stays cached.
const BATCH_ROWS: usize = 256;

/// A recipe, with everything that planning it needs.
#[derive(Clone)]
pub struct BoundRecipe {
    pub engine: Arc<Engine>,
    pub recipe: Recipe,
    pub values: ParameterValues,
    pub settings: Settings,
    pub input_schema: SchemaRef,
    /// The columns of a job that has begun, which it keeps to.
    pub stored_schema: Option<SchemaRef>,
}

impl BoundRecipe {
    pub(super) async fn plan(
        &self,
        records: &[Record],
        shards: &[&str],
        observer: Option<Arc<dyn Observer>>,
    ) -> Result<(SessionContext, LogicalPlan)> {
        let context = context(&self.engine, Settings { observer, ..self.settings.clone() })?;
        let columns = Projection::new(&self.input_schema, None)?;
        let batches =
            records.chunks(BATCH_ROWS).map(|records| columns.batch(records)).try_collect()?;
        context.register_table(
            RECORDINGS,
            Arc::new(MemTable::try_new(Arc::clone(&self.input_schema), vec![batches])?),
        )?;
        let plan = self.plan_in(&context, shards).await?;
        Ok((context, plan))
    }

    /// Plans the recipe in a `context` that has the table of recordings.
    async fn plan_in(&self, context: &SessionContext, shards: &[&str]) -> Result<LogicalPlan> {
        let query = self.recipe.bind(&self.values, shards, &self.input_schema)?;
        let plan = context.state().statement_to_plan(Statement::Statement(Box::new(query))).await?;
        let plan = self.without_null_columns(plan)?;
        match &self.stored_schema {
            Some(stored) => fields::keep_to(plan, stored),
            None => Ok(plan),
        }
    }

    /// `plan` without those of the recipe's optional columns that are NULL in every row.
    fn without_null_columns(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let LogicalPlan::Projection(select) = &plan else { return Ok(plan) };
        let is_kept = |expr: &&Expr| {
            !self.recipe.optional.contains(&expr.qualified_name().1)
                || query::constant(&Expr::clone(expr).unalias())
                    .is_none_or(|value| !value.is_null())
        };
        let kept = select.expr.iter().filter(is_kept).cloned().collect();
        Ok(LogicalPlan::Projection(logical_expr::Projection::try_new(
            kept,
            Arc::clone(&select.input),
        )?))
    }

    /// Starts the query over `records`. Gives its rows, and whether they keep the order of `records`.
    pub async fn execute(
        &self,
        records: &[Record],
        observer: Arc<dyn Observer>,
    ) -> Result<(SendableRecordBatchStream, bool)> {
        let shards = records.iter().map(|record| &*record.shard).unique().collect_vec();
        let (context, plan) = self.plan(records, &shards, Some(observer)).await?;
        let plan = context.state().create_physical_plan(&plan).await?;
        // A filter would hold rows back until it had a batch, and they could not be committed.
        let plan = plan
            .transform_up(|plan| match plan.downcast_ref::<FilterExec>() {
                Some(filter) => Ok(Transformed::yes(Arc::new(filter.with_batch_size(1)?) as _)),
                None => Ok(Transformed::no(plan)),
            })?
            .data;
        let is_in_order = scans(plan.as_ref(), &self.input_schema) == [true];
        Ok((execute_stream(plan, context.task_ctx())?, is_in_order))
    }

    /// Loads the models and finds what the query needs for `shards`, so that a failure comes before any work.
    pub async fn load(&self, shards: &[&str]) -> Result<()> {
        let (context, plan) = self.plan(&[], shards, None).await?;
        Ok(context.state().create_physical_plan(&plan).await.map(drop)?)
    }

    /// Plans the query without any recordings. `shard` stands in for `$input`.
    pub async fn analyse(&self, shard: &str) -> Result<Analysis> {
        let stored = self.stored_schema.as_deref();
        let optimized = async {
            let (context, plan) = self.plan(&[], &[shard], None).await?;
            Ok::<_, Error>((context.state().optimize(&plan)?, named_audio(&plan)?))
        };
        let (plan, named_audio) = match optimized.await {
            Err(error) if !self.recipe.is_built_in => return Err(error.about(&self.recipe.name)),
            plan => plan?,
        };
        let schema: SchemaRef =
            Arc::new(Schema::new(plan.schema().fields().iter().map(storable).collect_vec()));
        if let Some(name) = schema.fields().iter().map(|field| field.name()).duplicates().next() {
            return Err(Error::invalid(format!(
                "{}: two columns are called {name}",
                self.recipe.name
            )));
        }
        let origin = Origin::in_schema(&schema);
        let combines = match (trace(&plan), origin) {
            (Lineage::Combined(how), _) if self.recipe.revises() => Err(Error::invalid(format!(
                "its first query combines recordings ({how}); move that into the second"
            ))),
            (Lineage::Combined(how), _) => Ok(Some(how)),
            (Lineage::Separate(identity), Some(origin))
                if identity.shard.contains(&origin.shard) && identity.key.contains(&origin.key) =>
            {
                Ok(None)
            }
            (Lineage::Separate(_), _) => Err(Error::invalid(
                "its rows must say which recording they are from: select `shard` and `key AS src_key`, unchanged",
            )),
            (Lineage::Unrelated, _) => {
                Err(Error::invalid("a recipe must read the table `recordings`"))
            }
        };
        let combines = combines.about(&self.recipe.name)?;
        let mut fields = schema.fields().to_vec();
        let roots = roots::fields(&self.input_schema, &schema).map(|root| {
            let is_stored =
                |root: &Field| stored.is_none_or(|stored| stored.index_of(root.name()).is_ok());
            let root = root.filter(|root| combines.is_none() && is_stored(root))?;
            Some(schema.index_of(root.name()).unwrap_or_else(|_| {
                fields.push(Arc::new(root));
                fields.len() - 1
            }))
        });
        let mut reads = self.columns_read(&plan)?;
        reads.extend(roots::sources(&self.input_schema).filter(|_| roots != [None; 4]));
        let reads = reads.into_iter().sorted().dedup().collect();
        let mut wanted = Projection::new(&self.input_schema, Some(&reads))?.wanted();
        let carried = (self.recipe.carries_all_but.as_ref().filter(|_| combines.is_none()))
            .map(|left_out| {
                CarriedFields::new(
                    &self.input_schema,
                    &Schema::new(fields.clone()),
                    &self.recipe.optional,
                    left_out,
                )
            })
            .transpose()?;
        if let Some(carried) = &carried {
            fields.extend(carried.fields.iter().cloned().map(Arc::new));
            // A field that is only carried must not cost a recording its rows.
            wanted.optional = &carried.source.wanted().columns - &wanted.columns;
            wanted.columns.extend(wanted.optional.clone());
        }
        let schema = Arc::new(Schema::new(fields));
        // A fault in the second query must not wait until all recordings are done.
        self.revised(&schema, Vec::new())
            .await
            .about("its second query")
            .about(&self.recipe.name)?;
        Ok(Analysis {
            combines,
            carried,
            roots,
            has_sides: !(named_audio.is_empty() && side_inputs(&plan).is_empty()),
            decodes: query::decodes_audio(&plan)?,
            is_in_order: !plan.exists(|plan| Ok(may_reorder(plan)))?,
            models: query::models_in(&plan)?,
            wanted,
            schema,
            origin,
        })
    }

    /// The columns of `recordings` that `plan` reads. `audio` is always one, because the status table
    /// gives each recording's length.
    fn columns_read(&self, plan: &LogicalPlan) -> Result<Vec<usize>> {
        let mut columns = vec![self.input_schema.index_of(AUDIO)?];
        plan.apply_with_subqueries(|plan| {
            if let LogicalPlan::TableScan(scan) = plan
                && scan.table_name.table() == RECORDINGS
            {
                let all = || (0..self.input_schema.fields().len()).collect();
                columns.extend(scan.projection.clone().unwrap_or_else(all));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(columns)
    }
}

fn may_reorder(plan: &LogicalPlan) -> bool {
    use LogicalPlan::{Aggregate, Join, Union, Window};
    matches!(plan, Aggregate(_) | Window(_) | Union(_) | Join(_))
}

/// A session for a recipe. It has one partition, to keep the order of the recordings; the workers run
/// in parallel.
pub(super) fn context(engine: &Arc<Engine>, settings: Settings) -> Result<SessionContext> {
    let config = SessionConfig::new().with_target_partitions(1).with_batch_size(BATCH_ROWS);
    query::context(engine, settings, config).inspect(|context| tables::register(context, engine))
}

/// The rows of `recipe` over all of `corpus`, as a query that stores nothing.
pub async fn preview(
    recipe: Recipe,
    parameters: &[(String, String)],
    corpus: &Corpus,
    engine: &Arc<Engine>,
    settings: Settings,
) -> Result<DataFrame> {
    let context = context(engine, settings.clone())?;
    let (values, input_schema) =
        (recipe.values(parameters)?, corpus.recordings_schema(&engine.resolver)?);
    let recordings = Recordings::table(corpus, Arc::clone(&input_schema), engine);
    context.register_table(RECORDINGS, recordings)?;
    let query = BoundRecipe {
        engine: Arc::clone(engine),
        recipe,
        values,
        settings,
        input_schema,
        stored_schema: None,
    };
    let shards = corpus.shards().map(|shard| &**shard.name()).collect_vec();
    let rows = context.execute_logical_plan(query.plan_in(&context, &shards).await?).await?;
    if !query.recipe.revises() {
        return Ok(rows);
    }
    // The second query needs all of the first one's rows.
    let rows = rows.execute_stream().await?;
    let schema = rows.schema();
    let rows = query.revised(&schema, collect(rows).await?).await?;
    Ok(context.read_table(Arc::new(MemTable::try_new(schema, vec![rows])?))?)
}

/// What planning tells about a recipe.
pub struct Analysis {
    /// The schema of the rows as they are stored.
    pub schema: SchemaRef,
    /// Where a row names its recording. Only a recipe that combines recordings may lack this.
    pub origin: Option<Origin>,
    /// What makes rows depend on several recordings, if anything does.
    pub combines: Option<&'static str>,
    /// Whether its rows are sure to come in the order of the recordings. After a join, they still may.
    pub is_in_order: bool,
    /// The position of each of the columns of [`roots`] that the job fills in.
    pub roots: [Option<usize>; 4],
    /// The fields of the input that the job adds to each row, after all other columns.
    pub carried: Option<CarriedFields>,
    /// Whether it reads other files than the recordings'.
    pub has_sides: bool,
    /// Whether it reads more of the audio than its headers.
    pub decodes: bool,
    pub models: Vec<ModelId>,
    /// The columns of `recordings` that it reads or carries.
    pub wanted: Wanted,
}
