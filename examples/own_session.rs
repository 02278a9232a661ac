//! Adds earrow's functions to a DataFusion session that has a function and a table of its own.
//!
//!     cargo run --example own_session -- examples/sample-flac-000.tar

use std::error::Error;
use std::sync::Arc;

use earrow::datafusion::arrow::array::{AsArray, Int64Array};
use earrow::datafusion::arrow::datatypes::DataType;
use earrow::datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use earrow::datafusion::prelude::SessionContext;
use earrow::{Resources, Session};

const TOPICS: &str = "
    CREATE TABLE topics AS
    SELECT * FROM (VALUES ('kitchen', 'food'), ('station', 'travel')) AS t(key, topic)";

const QUERY: &str = "
    SELECT key, topic, round(duration(audio), 1) AS seconds,
           count_words(transcribe(audio, {model: 'tiny'})['text']) AS words
    FROM corpus JOIN topics USING (key)
    ORDER BY key";

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let input = std::env::args().nth(1).ok_or("give a shard, or a folder of audio")?;

    let context = SessionContext::new();
    let (takes, gives) = (vec![DataType::Utf8], DataType::Int64);
    let count = Arc::new(|arguments: &[ColumnarValue]| {
        let texts = &ColumnarValue::values_to_arrays(arguments)?[0];
        let counts = texts
            .as_string::<i32>()
            .iter()
            .map(|text| Some(text?.split_whitespace().count() as i64));
        Ok(ColumnarValue::Array(Arc::new(counts.collect::<Int64Array>())))
    });
    context.register_udf(create_udf("count_words", takes, gives, Volatility::Immutable, count));
    context.sql(TOPICS).await?;

    Session::attach(&context, Resources::default())?;

    let quoted = input.replace('\'', "''");
    context.sql(&format!("CREATE VIEW corpus AS SELECT * FROM read_audio('{quoted}')")).await?;
    Ok(context.sql(QUERY).await?.show().await?)
}
