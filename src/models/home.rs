//! earrow's own cache folder. An entry is there whole or not at all, whoever else is filling it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::error::{About, Error, Result};

/// `EARROW_HOME`, or `earrow` in the user's cache folder.
pub fn folder() -> Result<PathBuf> {
    let chosen = std::env::var_os("EARROW_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    let home = chosen.or_else(|| Some(dirs::cache_dir()?.join("earrow")));
    let home = home.ok_or_else(|| {
        Error::model("there is no home folder to cache models in; set EARROW_HOME")
    })?;
    Ok(std::path::absolute(home)?)
}

/// The cache's folder `name`. If it is missing, `fill` is given an empty folder to make it in.
pub fn entry(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    entry_in(&folder()?, name, fill)
}

fn entry_in(home: &Path, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let entry = home.join(name);
    if entry.is_dir() {
        return Ok(entry);
    }
    let _lock = lock(&home.join(format!("{name}.lock")))?;
    if entry.is_dir() {
        return Ok(entry);
    }
    // Under the lock, a partial folder can only be what a killed process left.
    let partial = home.join(format!("{name}.partial"));
    let _ = fs::remove_dir_all(&partial);
    fs::create_dir(&partial).about(partial.display())?;
    let filled = fill(&partial).and_then(|()| publish(&partial, &entry).about(entry.display()));
    if filled.is_err() {
        let _ = fs::remove_dir_all(&partial);
    }
    filled.map(|()| entry)
}

fn publish(partial: &Path, entry: &Path) -> std::io::Result<()> {
    for file in fs::read_dir(partial)? {
        File::options().append(true).open(file?.path())?.sync_all()?;
    }
    fs::rename(partial, entry)
}

/// Waits for the lock at `path`. It is released when the file is dropped or the process dies.
pub fn lock(path: &Path) -> Result<File> {
    let open = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let file = File::options().create(true).append(true).open(path)?;
        if file.try_lock().is_err() {
            tracing::info!("waiting for another process, which holds {}", path.display());
            file.lock()?;
        }
        std::io::Result::Ok(file)
    };
    open().about(path.display())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn callers_that_start_together_fill_an_entry_once() {
        let home = tempfile::tempdir().unwrap();
        let fills = AtomicUsize::new(0);
        let fill = |folder: &Path| {
            fills.fetch_add(1, Ordering::SeqCst);
            std::thread::sleep(std::time::Duration::from_millis(50));
            Ok(fs::write(folder.join("file"), "whole")?)
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    let entry = entry_in(home.path(), "a/b", fill).unwrap();
                    assert_eq!(fs::read_to_string(entry.join("file")).unwrap(), "whole");
                });
            }
        });
        assert_eq!(fills.into_inner(), 1);
    }

    #[test]
    fn what_a_failed_or_killed_fill_left_is_never_used() {
        let home = tempfile::tempdir().unwrap();
        let fail = |folder: &Path| {
            fs::write(folder.join("half"), "")?;
            Err(Error::model("offline"))
        };
        assert!(entry_in(home.path(), "a", fail).is_err());
        fs::create_dir_all(home.path().join("a.partial/killed")).unwrap();
        let entry = entry_in(home.path(), "a", |_| Ok(())).unwrap();
        assert_eq!(fs::read_dir(entry).unwrap().count(), 0);
    }
}
