//! What a report lists of a labelled corpus's faults. Each list is there only if the rows have its columns.

use datafusion::prelude::SessionContext;
use indicatif::HumanCount;
use itertools::Itertools;
use maud::{Markup, html};

use super::query::{numbers, rows, texts};
use super::text::shorten;
use crate::error::Result;

const LISTED: usize = 50;

/// A list's id, its title, its columns' titles, and a query over the view `clips` for its rows.
type List = (&'static str, &'static str, &'static [&'static str], &'static str);

const LISTS: [List; 7] = [
    ("empty-texts", "Empty transcripts", &["Key"], "SELECT key FROM clips WHERE reason = 'empty_text'"),
    ("silent", "Silent files", &["Key"], "SELECT key FROM clips WHERE reason = 'silent'"),
    ("clipped", "Clipped files", &["Key"], "SELECT key FROM clips WHERE reason = 'clipped' OR clipping > 0.001"),
    ("unreadable", "Unreadable files", &["Key", "Cause"], "SELECT key, error FROM status WHERE status = 'failed'"),
    (
        "rates",
        "Mixed sample rates",
        &["Hz", "Clips", "Such as"],
        "SELECT sample_rate, count(*), min(key) FROM clips
         WHERE sample_rate IS NOT NULL AND (SELECT count(DISTINCT sample_rate) FROM clips) > 1 GROUP BY sample_rate",
    ),
    (
        "duplicates",
        "Duplicates",
        &["Drop", "In", "A copy of", "In"],
        "SELECT key, split, duplicate_of, duplicate_split FROM clips WHERE duplicate_of IS NOT NULL",
    ),
    (
        "shared-speakers",
        "Speakers shared between splits",
        &["Speaker", "Splits", "Clips to drop from train"],
        "SELECT speaker, string_agg(DISTINCT split, ', ' ORDER BY split), count(*) FILTER (WHERE split ILIKE 'train%')
         FROM clips WHERE speaker != '' AND split IS NOT NULL GROUP BY speaker HAVING count(DISTINCT split) > 1",
    ),
];

/// A card for each kind of fault that the view `clips` has.
pub async fn cards(context: &SessionContext) -> Result<Markup> {
    let mut cards = Vec::new();
    for (id, title, columns, query) in LISTS {
        let query = format!("SELECT *, count(*) OVER () FROM ({query}) ORDER BY 1 LIMIT {LISTED}");
        let found = rows(context, &query).await?;
        let Some(&Some(count)) = numbers(&found, columns.len())?.first() else { continue };
        let cells: Vec<_> = (0..columns.len()).map(|at| texts(&found, at)).try_collect()?;
        cards.push(html! {
            div.list id=(id) {
                strong { (title) }
                small { (HumanCount(count as u64)) @if count as usize > LISTED { ", of which " (LISTED) " are shown" } }
                table {
                    @if columns.len() > 1 { tr { @for column in columns { th { (column) } } } }
                    @for row in 0..found.num_rows() {
                        tr { @for column in &cells { td { (shorten(column[row].as_deref().unwrap_or_default(), 200)) } } }
                    }
                }
            }
        });
    }
    Ok(html! { @if !cards.is_empty() { section.cards { @for card in cards { (card) } } } })
}
