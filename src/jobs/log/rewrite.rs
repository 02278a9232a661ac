//! Giving live parts new files, all in one commit. They keep their ids and their recordings.

use std::sync::Arc;

use itertools::Itertools;

use super::edits::Edits;
use super::marker::{Marker, PartFile};
use super::overlay::Overlay;
use super::parts::{IsKept, Tables};
use super::publish::{publish, remove};
use super::replay::Log;
use super::survey::Survey;
use crate::error::{ErrorKind, Result};

/// How some parts are to be written again.
pub struct Rewrite<'a> {
    pub tables: &'a Tables,
    pub parts: Vec<Arc<str>>,
    pub overlay: &'a Overlay,
    pub edits: Option<&'a Edits>,
    pub is_kept: IsKept<'a>,
}

impl Rewrite<'_> {
    /// Commits the new files together with `marker`. Gives false, and does nothing, if another writer first changes
    /// the job, its history or one of the parts, or does something after which it no longer `holds`.
    pub fn commit(
        &self,
        log: &mut Log,
        mut marker: Marker,
        holds: impl Fn(&Log) -> bool,
    ) -> Result<bool> {
        let (folder, basis) = (log.folder.clone(), log.basis(&self.parts));
        let holds = |log: &Log| log.basis(&self.parts) == basis && holds(log);
        let old: Vec<PartFile> =
            self.parts.iter().flat_map(|id| log.parts[id].files.iter()).cloned().collect();
        let staged = self.stage(log, &mut marker);
        let new = marker.renewed.values().flat_map(|files| files.iter()).collect_vec();
        let give_up = || remove(&folder, new.iter().copied());
        match staged {
            Err(error) if error.kind() == ErrorKind::Missing && log.refresh()? && !holds(log) => {}
            staged => staged.inspect_err(|_| drop(give_up()))?,
        }

        // A store that loses the reply to a request says that our own marker is in the way.
        let ids = marker.renewed.values().map(|files| files.id()).collect_vec();
        let is_committed = |log: &Log| match &marker.change {
            Some(own) => log.history.changes.iter().any(|(change, _)| change.id == own.id),
            None => ids.iter().any(|id| log.has_live_files(id)),
        };
        loop {
            if !holds(log) || ids.iter().any(|id| log.dead.contains_key(*id)) {
                return give_up().map(|()| false);
            } else if log.append(&marker)? || is_committed(log) {
                // The old rows go first: other readers may briefly miss rows, but never see them twice.
                return remove(&folder, &old).and_then(|()| publish(&folder, new)).map(|()| true);
            }
        }
    }

    fn stage(&self, log: &Log, marker: &mut Marker) -> Result<()> {
        let survey = Survey::take(&log.folder)?;
        for id in &self.parts {
            let mut part = self.tables.new_part(self.overlay);
            part.copy(log, &survey, id, self.is_kept, self.edits)?;
            match part.stage(&log.folder)? {
                Some(files) => drop(marker.renewed.insert(id.to_string(), files)),
                None => marker.supersedes.push(id.to_string()),
            }
        }
        Ok(())
    }
}
