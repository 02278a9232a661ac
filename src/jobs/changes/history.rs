//! Listing a job's changes, and taking one back.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::editor::{Editor, for_each_match};
use crate::error::{Error, Result};
use crate::jobs::log::{Action, Change, Log, Overlay, Standing};
use crate::sources::Resolver;
use crate::sources::record::TEXT;

/// What has been done to a job's rows since it ran: what `earrow history` prints.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct History {
    /// The changes, from the oldest on.
    pub changes: Vec<Entry>,
    /// The corrections whose stretch of audio is no longer a row.
    pub unmatched: Vec<Unmatched>,
}

/// One change to a job's rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// Its number, from 1.
    pub number: usize,
    /// When it was made, in seconds since 1970.
    pub time: i64,
    /// The command that made it: `correct`, `relabel`, `remove` or `undo`.
    pub command: &'static str,
    /// The rows that it changed or removed.
    pub rows: u64,
    /// `in force`, `undone`, or `overwritten` for a relabelling of a job that has been replaced.
    pub state: &'static str,
    /// What was asked for.
    pub description: String,
}

/// A correction that applies to no row. It does again if its stretch comes back.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unmatched {
    /// The number of its change.
    pub number: usize,
    /// The key that its row had.
    pub key: String,
    /// Where that row's audio starts in its file, in seconds.
    pub tstart: Option<f64>,
    /// Where it ends, if that is before the file does.
    pub tend: Option<f64>,
    /// The corrected text, if the text was corrected.
    pub text: Option<String>,
}

/// The history of the job in `folder`. It writes nothing.
pub fn history(folder: &str, resolver: &Arc<Resolver>) -> Result<History> {
    let (log, job) = Log::open_job(folder)?;
    let entry = |(at, (change, standing)): (usize, &(Change, Standing))| Entry {
        number: at + 1,
        time: change.time,
        command: command(change),
        rows: change.rows,
        state: match standing {
            Standing::InForce => "in force",
            Standing::Undone => "undone",
            Standing::Overwritten => "overwritten",
        },
        description: change.description.clone(),
    };

    let overlay = Overlay::read(&log.folder, &log.history, &job.id, resolver)?;
    let overlay = overlay.changed(|layers| layers.retain(|layer| layer.is_correction));
    let (mut matched, mut unmatched) = (HashSet::new(), Vec::new());
    for_each_match(&log, &overlay, |_, _, found| _ = matched.insert((found.layer, found.anchor)))?;
    for (at, layer) in overlay.layers.iter().enumerate() {
        let texts = layer.values().find(|(name, _)| *name == TEXT).map(|(_, texts)| texts);
        for (n, anchor) in
            layer.anchors.iter().enumerate().filter(|(n, _)| !matched.contains(&(at, *n)))
        {
            let stretch = anchor.row.audio.as_ref().map(|audio| audio.stretch);
            let text = texts.filter(|texts| texts.is_valid(n));
            unmatched.push(Unmatched {
                number: layer.number,
                key: anchor.row.key.clone(),
                tstart: stretch.map(|stretch| stretch.start),
                tend: stretch.and_then(|stretch| stretch.end),
                text: text
                    .map(|texts| arrow::util::display::array_value_to_string(texts, n))
                    .transpose()?,
            });
        }
    }
    Ok(History { changes: log.history.changes.iter().enumerate().map(entry).collect(), unmatched })
}

fn command(change: &Change) -> &'static str {
    match change.action {
        Action::Correct { .. } => "correct",
        Action::Relabel { .. } => "relabel",
        Action::Remove { .. } => "remove",
        Action::Undo { .. } => "undo",
    }
}

impl Editor {
    /// Takes back the correction or relabelling with this `number`, or else the latest that is in force.
    /// Gives its number.
    pub async fn undo(self, number: Option<usize>) -> Result<usize> {
        let changes = &self.log.history.changes;
        // Run again after a kill, this must not take back a second change.
        let unfinished = match changes.last() {
            Some((Change { action: Action::Undo { number }, .. }, _)) => {
                Some(*number).filter(|_| {
                    self.log.ends_with_change
                        && (self.was_interrupted || self.log.awaits_revision())
                })
            }
            _ => None,
        };
        let latest = self.log.history.in_force().next_back().map(|(number, ..)| number);
        let number = number.or(unfinished).or(latest);
        let number = number
            .ok_or_else(|| Error::invalid("there is no correction or relabelling to undo"))?;
        let undone = match changes.get(number.wrapping_sub(1)) {
            Some((
                change @ Change { action: Action::Correct { .. } | Action::Relabel { .. }, .. },
                Standing::InForce,
            )) => change,
            Some((_, Standing::Overwritten)) => {
                return Err(Error::invalid(format!(
                    "change {number} relabelled rows that --overwrite has replaced since"
                )));
            }
            Some((_, Standing::Undone)) => {
                return self.leave().await.map(|()| number);
            }
            Some((change, _)) => {
                return Err(Error::invalid(format!(
                    "change {number} was made by {}, which cannot be undone",
                    command(change)
                )));
            }
            None => {
                return Err(Error::invalid(format!(
                    "there is no change {number}; `earrow history` lists them"
                )));
            }
        };

        let (overlay, mut parts, mut rows) = (self.overlay()?, BTreeSet::new(), 0);
        for_each_match(&self.log, &overlay, |part, _, found| {
            if overlay.layers[found.layer].number == number {
                parts.insert(Arc::clone(part));
                rows += 1;
            }
        })?;
        let description = format!("change {number}: {} {}", command(undone), undone.description);
        let overlay = overlay.changed(|layers| layers.retain(|layer| layer.number != number));
        let change = Change::new(Action::Undo { number }, &description, rows);
        self.commit(change, parts.into_iter().collect_vec(), overlay, |_| true)
            .await
            .map(|()| number)
    }
}
