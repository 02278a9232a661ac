//! Which of a job's recordings its input still has.

use std::collections::HashSet;
use std::sync::Arc;

use crate::error::ErrorKind;
use crate::jobs::log::{Log, RecordingId, Status};
use crate::query::Engine;
use crate::sources::layouts::Shard;
use crate::sources::record::Wanted;
use crate::storage::Location;

/// Gives `take` the key and the audio's file of each recording that the shard `name` has now. Gives `None` if
/// that cannot be told. An `input` may be only some of a folder's files, so the shard is looked up by its name too.
pub fn list_present(
    engine: &Engine,
    name: &str,
    input: Option<&Arc<dyn Shard>>,
    mut take: impl FnMut(&str, &str),
) -> Option<()> {
    let mut shards = Vec::from_iter(input.cloned());
    let is_file = is_file(name)?;
    // A job's folder has the first layout, and loose files the second, whatever else is among them.
    for layout in if is_file { &[None][..] } else { &[Some("job"), Some("folder")] } {
        match engine.corpus(&[name.into()], *layout) {
            Ok(found) => {
                shards.extend(found.shards().filter(|shard| **shard.name() == *name).cloned())
            }
            Err(error) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Missing) => {}
            Err(_) => return None,
        }
    }
    if is_file && shards.is_empty() {
        return None;
    }
    for shard in shards {
        let wanted = if shard.has_loose_files() { Wanted::audio() } else { Wanted::default() };
        for entry in shard.entries(&engine.resolver, &wanted).ok()? {
            let entry = entry.ok().filter(|entry| !entry.is_damage())?;
            if !entry.lacks_audio() {
                take(&entry.key, &entry.audio_file().unwrap_or_default());
            }
        }
    }
    Some(())
}

fn is_file(shard: &str) -> Option<bool> {
    Some(Location::parse(shard).and_then(|place| place.stat()).ok()?.is_some())
}

/// The failed recordings whose files are gone, in the shards that are not among the `inputs`. They have no rows
/// to lose, and are tried again if they come back.
pub fn deleted_failures(engine: &Engine, log: &Log, inputs: &[&str]) -> Vec<RecordingId> {
    let (inputs, mut deleted): (HashSet<_>, _) = (inputs.iter().copied().collect(), Vec::new());
    for (shard, covered) in log.covered.iter().filter(|(shard, _)| !inputs.contains(shard.as_str()))
    {
        let failed =
            covered.iter().filter(|(_, covered)| covered.coverage.status == Status::Failed);
        let mut failed: HashSet<&str> = failed.map(|(key, _)| key.as_str()).collect();
        if !failed.is_empty()
            && is_file(shard) == Some(false)
            && list_present(engine, shard, None, |key, _| _ = failed.remove(key)).is_some()
        {
            deleted.extend(failed.into_iter().map(|key| (shard.clone(), key.into())));
        }
    }
    deleted
}
