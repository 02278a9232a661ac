//! earrow's own cache folder. An entry is there whole or not at all, whoever else is filling it, and
//! is made again if it has been damaged since.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::error::{About, Error, Result};
use crate::files::checksum;

/// The file in an entry that has the size and CRC-32 of each of the others.
const CHECKSUMS: &str = "checksums.json";

type Checksums = BTreeMap<String, (u64, u32)>;

/// `EARROW_HOME`, or `earrow` in the user's cache folder.
pub fn folder() -> Result<PathBuf> {
    let chosen = std::env::var_os("EARROW_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    let home = chosen.or_else(|| Some(dirs::cache_dir()?.join("earrow")));
    let home = home.ok_or_else(|| {
        Error::model("there is no home folder to cache models in; set EARROW_HOME")
    })?;
    Ok(std::path::absolute(home)?)
}

/// The cache's folder `name`. If it is missing or damaged, `fill` is given an empty folder to make it in.
pub fn entry(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    entry_in(&folder()?, name, fill)
}

fn entry_in(home: &Path, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let entry = home.join(name);
    if is_intact(&entry) {
        return Ok(entry);
    }
    let _lock = lock(&home.join(format!("{name}.lock")))?;
    if is_intact(&entry) {
        return Ok(entry);
    }
    // Under the lock, a partial folder can only be what a killed process left.
    let partial = home.join(format!("{name}.partial"));
    let _ = fs::remove_dir_all(&partial);
    if entry.exists() {
        tracing::warn!("{} is damaged; making it again", entry.display());
        fs::rename(&entry, &partial)
            .and_then(|()| fs::remove_dir_all(&partial))
            .about(entry.display())?;
    }
    fs::create_dir(&partial).about(partial.display())?;
    let filled = fill(&partial).and_then(|()| publish(&partial, &entry).about(entry.display()));
    if filled.is_err() {
        let _ = fs::remove_dir_all(&partial);
    }
    filled.map(|()| entry)
}

/// Whether an entry's files have their checksums. One without checksums, such as a runtime that was
/// put there by hand, is taken as it is.
fn is_intact(entry: &Path) -> bool {
    let Ok(json) = fs::read(entry.join(CHECKSUMS)) else {
        return fs::read_dir(entry).is_ok_and(|mut files| files.next().is_some());
    };
    serde_json::from_slice(&json).is_ok_and(|listed: Checksums| {
        listed.iter().all(|(name, sum)| {
            File::open(entry.join(name)).and_then(checksum).is_ok_and(|found| found == *sum)
        })
    })
}

fn publish(partial: &Path, entry: &Path) -> io::Result<()> {
    let describe = |file: io::Result<fs::DirEntry>| {
        let file = file?;
        Ok((file.file_name().to_string_lossy().into(), checksum(File::open(file.path())?)?))
    };
    let checksums: Checksums = fs::read_dir(partial)?.map(describe).collect::<io::Result<_>>()?;
    fs::write(partial.join(CHECKSUMS), serde_json::to_vec(&checksums)?)?;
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
        let names: Vec<_> =
            fs::read_dir(entry).unwrap().map(|file| file.unwrap().file_name()).collect();
        assert_eq!(names, [CHECKSUMS]);
    }

    #[test]
    fn an_entry_that_was_damaged_is_made_again() {
        let home = tempfile::tempdir().unwrap();
        let fill = |folder: &Path| Ok(fs::write(folder.join("file"), "whole")?);
        let file = entry_in(home.path(), "a", fill).unwrap().join("file");
        for damage in [Some("whale"), Some("who"), None] {
            damage.map_or_else(|| fs::remove_file(&file), |text| fs::write(&file, text)).unwrap();
            entry_in(home.path(), "a", fill).unwrap();
            assert_eq!(fs::read_to_string(&file).unwrap(), "whole");
        }
    }
}
