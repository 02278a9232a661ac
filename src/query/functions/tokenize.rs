use std::sync::Arc;

use arrow::array::{AsArray, Int32Array};
use arrow::datatypes::DataType;
use itertools::Itertools;

use super::values::lists;
use crate::error::Result;
use crate::models::Tokenizer;
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::udf::{Argument, Body, Function, Kernel};

pub const TOKENIZE: Function = Function {
    name: "tokenize",
    syntax: "tokenize(text [, model])",
    description: "The text as a list of token ids, by a repository's or folder's `spm_char.model` \
        or `tokenizer.json`. The default, `microsoft/speecht5_tts`, tells capitals apart and has \
        no digits.",
    example: "SELECT tokenize('hello there', 'microsoft/speecht5_tts')",
    arguments: &[Argument::Text],
    constants: &["model"],
    options: &[],
    returns: || DataType::new_list(DataType::Int32, true),
    body: Body::WithModel(bind, |options, engine| Ok(tokenizer(options, engine)?.id.clone())),
};

fn tokenizer(options: &Options, engine: &Engine) -> Result<Arc<Tokenizer>> {
    engine.models.tokenizer(options.text("model")?.unwrap_or("microsoft/speecht5_tts"))
}

fn bind(options: &Options, engine: &Arc<Engine>) -> Result<Kernel> {
    let tokenizer = tokenizer(options, engine)?;
    Ok(Box::new(move |columns| {
        let texts = columns[0].as_string::<i32>().iter();
        let rows: Vec<_> =
            texts.map(|text| text.map(|text| tokenizer.encode(text)).transpose()).try_collect()?;
        let ids =
            Int32Array::from_iter_values(rows.iter().flatten().flatten().map(|&id| id as i32));
        Ok(lists(Arc::new(ids), &rows.iter().map(|row| row.as_ref().map(Vec::len)).collect_vec()))
    }))
}
