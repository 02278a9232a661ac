//! The functions' own pages, for the shell and as `docs/functions.md`.

use datafusion::execution::{FunctionRegistry, SessionState};
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::query::Page;
use crate::{jobs, query};

fn table_pages() -> impl Iterator<Item = Page> {
    let functions = query::TABLE_FUNCTIONS.iter().chain(&jobs::TABLE_FUNCTIONS);
    functions.map(|function| function.page).sorted_by_key(Page::name)
}

pub fn pages() -> impl Iterator<Item = Page> {
    table_pages().chain(query::function_pages())
}

pub fn reference() -> String {
    let section = |title: &str, pages: Vec<Page>| {
        let links = pages.iter().map(|page| format!("[{0}](#{0})", page.name())).join(" · ");
        format!("## {title}\n\n{links}\n\n{}", pages.into_iter().map(Page::to_markdown).join("\n"))
    };
    format!(
        "# Functions\n\n\
         `earrow sql --reference` makes this page from the code, and a test runs each example. In the examples,\n\
         `corpus` is a folder of shards, and `out` and `more` are jobs' folders. [SQL](sql.md) has the rules that\n\
         all functions share.\n\n{}\n{}",
        section("Table functions", table_pages().collect()),
        section("Other functions", query::function_pages().collect()),
    )
}

/// Help on the function `name`, be it earrow's or DataFusion's, as plain text.
pub fn on(name: &str, state: &SessionState) -> Result<String> {
    let name = name.to_lowercase();
    if let Some(page) = pages().find(|page| page.name() == name) {
        let options = page.options.iter().map(|(name, default, meaning)| {
            format!("  {name:<14}{} [default: {}]\n", plain(meaning), plain(default))
        });
        let options = options.collect::<String>() + if page.options.is_empty() { "" } else { "\n" };
        let (description, example) = (plain(page.description), page.example.replace('\n', "\n  "));
        return Ok(format!(
            "{}\n\n{description}\n\n{options}Example:\n  {example};\n",
            page.syntax
        ));
    }
    let scalar = state.udf(&name).ok().and_then(|function| function.documentation().cloned());
    let aggregate = || state.udaf(&name).ok()?.documentation().cloned();
    let window = || state.udwf(&name).ok()?.documentation().cloned();
    let found = scalar.or_else(aggregate).or_else(window);
    found
        .map(|found| format!("{}\n\n{}\n", found.syntax_example, plain(&found.description)))
        .ok_or_else(|| {
            Error::invalid(format!("there is no help on '{name}'; \\h lists earrow's functions"))
        })
}

/// Markdown without its links and code marks.
fn plain(markdown: &str) -> String {
    let mut pieces = markdown.split("](");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        text.rfind('[').map(|open| text.remove(open));
        text += piece.split_once(')').map_or(piece, |(_, rest)| rest);
    }
    text.replace('`', "")
}
