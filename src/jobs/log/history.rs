//! The changes that users have made to a folder, as replaying its markers leaves them.
//!
//! They outlast `--overwrite`, except for relabellings, which would hide the new job's labels.

use std::collections::HashMap;

use itertools::Itertools;

use super::change::{Action, Change, Tombstone};
use super::hash::Hash;

/// A recording's shard and key.
pub type RecordingId = (String, String);

/// Whether a change still counts.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    InForce,
    Undone,
    /// A relabelling of a job that `--overwrite` has replaced.
    Overwritten,
}

#[derive(Default)]
pub struct History {
    /// Every change, the oldest first. Those of removals have no recordings here.
    pub changes: Vec<(Change, Standing)>,
    /// The removed recordings, by shard and key.
    pub removed: HashMap<String, HashMap<String, Tombstone>>,
    /// The same, by their sound, and by their key too if a copy stayed.
    pub removed_sounds: HashMap<(Hash, Option<String>), Vec<RecordingId>>,
}

impl History {
    pub(super) fn add(&mut self, mut change: Change) {
        match &mut change.action {
            Action::Undo { number } => {
                let undone = self.changes.get_mut(number.wrapping_sub(1));
                undone.into_iter().for_each(|(_, standing)| *standing = Standing::Undone);
            }
            Action::Remove { recordings, scrubbed } => {
                for (earlier, _) in &mut self.changes {
                    if let Action::Correct { file, .. } | Action::Relabel { file, .. } =
                        &mut earlier.action
                        && let Some(new) = scrubbed.remove(&earlier.id)
                    {
                        *file = new;
                    }
                }
                for (shard, keys) in std::mem::take(recordings) {
                    for (key, gone) in &keys {
                        let Some(sound) = gone.sound else { continue };
                        self.removed_sounds
                            .entry((sound, gone.has_copies.then(|| key.clone())))
                            .or_default()
                            .push((shard.clone(), key.clone()));
                    }
                    self.removed.entry(shard).or_default().extend(keys);
                }
            }
            Action::Correct { .. } | Action::Relabel { .. } => {}
        }
        self.changes.push((change, Standing::InForce));
    }

    /// Notes that another job has taken the folder.
    pub(super) fn overwrite(&mut self) {
        for (change, standing) in &mut self.changes {
            if matches!((&change.action, *standing), (Action::Relabel { .. }, Standing::InForce)) {
                *standing = Standing::Overwritten;
            }
        }
    }

    /// The corrections and relabellings that are in force, each with its number and its file.
    pub fn in_force(&self) -> impl DoubleEndedIterator<Item = (usize, &Change, &str)> {
        self.changes.iter().enumerate().filter_map(|(at, entry)| match entry {
            (
                change @ Change {
                    action: Action::Correct { file, .. } | Action::Relabel { file, .. },
                    ..
                },
                Standing::InForce,
            ) => Some((at + 1, change, file.as_str())),
            _ => None,
        })
    }

    /// Each column that a correction has ever named.
    pub fn corrected_columns(&self) -> impl Iterator<Item = &str> {
        let columns = self.changes.iter().filter_map(|(change, _)| match &change.action {
            Action::Correct { columns, .. } => Some(columns),
            _ => None,
        });
        columns.flatten().map(String::as_str)
    }

    /// The changes in force as a phrase, if there are any. It names no row, since it may be published.
    pub fn summary(&self) -> Option<String> {
        let in_force = self.changes.iter().filter(|(_, standing)| *standing == Standing::InForce);
        let phrases = in_force.filter_map(|(Change { action, rows, .. }, _)| match action {
            Action::Correct { .. } => Some(("corrected".into(), *rows)),
            Action::Relabel { how, .. } => {
                Some((format!("relabelled with {}", how.split(' ').next()?), *rows))
            }
            Action::Remove { .. } => Some(("removed".into(), *rows)),
            Action::Undo { .. } => None,
        });
        let counts = phrases.into_grouping_map().sum().into_iter().sorted();
        Some(
            counts.map(|(what, rows): (String, u64)| format!("{rows} rows were {what}")).join(", "),
        )
        .filter(|all| !all.is_empty())
    }

    pub fn tombstone(&self, shard: &str, key: &str) -> Option<Tombstone> {
        self.removed.get(shard)?.get(key).copied()
    }

    /// Whether a recording is to be passed over even if its file is there.
    pub fn is_removed(&self, shard: &str, key: &str) -> bool {
        self.tombstone(shard, key).is_some_and(|tombstone| !tombstone.missing)
    }
}
