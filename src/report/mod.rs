//! HTML to look at and listen to: a job's report, and a notebook's table.
//!
//! Both are whole in themselves and have no scripts. All markup comes from `maud`'s templates, which
//! escape every value, so a transcript is never anything but text.

mod chart;
mod facts;
mod page;
mod player;
mod table;

use std::sync::Arc;

use datafusion::prelude::SessionContext;

pub use self::table::table;
use crate::error::Result;
use crate::query::Engine;

/// The report on the job in `folder`. It registers tables in `context`.
pub async fn report(
    folder: &str,
    context: &SessionContext,
    engine: &Arc<Engine>,
) -> Result<String> {
    let facts = facts::gather(folder, context).await?;
    let clips = facts.worst.iter().chain(&facts.typical);
    let players = clips.map(|clip| player::player(clip.audio.clone(), player::SECONDS, engine));
    let players = futures::future::try_join_all(players).await?;
    Ok(page::page(&facts, &players).into_string())
}

/// `text`, cut to `most` characters.
pub fn shorten(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}
