//! The packages that are installed beside earrow's Python package. Their files need no fetching.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::environment::variable;

/// `sys.prefix` and `sys.path` of the Python that earrow runs in.
static PYTHON: OnceLock<(PathBuf, Vec<PathBuf>)> = OnceLock::new();

/// Names the environment of the Python that earrow runs in, and the folders that it imports from.
pub fn use_python_path(prefix: PathBuf, folders: Vec<PathBuf>) {
    let _ = PYTHON.set((prefix, folders));
}

/// The folder of the Python environment that earrow runs in, or else of the active one.
pub(super) fn python_prefix() -> Option<PathBuf> {
    let active = || variable("VIRTUAL_ENV").or_else(|| variable("CONDA_PREFIX")).map(PathBuf::from);
    PYTHON.get().map(|(prefix, _)| prefix.clone()).or_else(active)
}

/// The files of `package`, in whichever version is installed.
///
/// A file that has not the size in the package's record is left out: `onnxruntime` and `onnxruntime-gpu` have
/// files of the same names, and the one that was installed last has overwritten the other's.
pub fn installed_files(package: &str) -> Vec<PathBuf> {
    let folders = PYTHON.get().map_or(&[][..], |(_, folders)| folders);
    folders.iter().find_map(|folder| files_in(folder, package)).unwrap_or_default()
}

fn files_in(folder: &Path, package: &str) -> Option<Vec<PathBuf>> {
    let start = format!("{}-", package.replace('-', "_"));
    let is_its = |name: &str| name.starts_with(&start) && name.ends_with(".dist-info");
    let mut entries = fs::read_dir(folder).ok()?.flatten();
    let info = entries.find(|entry| entry.file_name().to_str().is_some_and(is_its))?;
    let record = csv::ReaderBuilder::new().has_headers(false).from_path(info.path().join("RECORD"));
    let intact = |(name, _hash, size): (String, String, u64)| {
        Some(folder.join(name)).filter(|path| path.metadata().is_ok_and(|file| file.len() == size))
    };
    Some(record.ok()?.into_deserialize().flatten().filter_map(intact).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_another_package_has_overwritten_is_not_this_ones() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path();
        for (package, record) in
            [("rt-1.0", "lib,h,3\nRECORD,,\n"), ("rt_gpu-1.0", "lib,h,9\nown,h,3\n")]
        {
            fs::create_dir(path.join(format!("{package}.dist-info"))).unwrap();
            fs::write(path.join(format!("{package}.dist-info/RECORD")), record).unwrap();
        }
        ["lib", "own"].iter().for_each(|name| fs::write(path.join(name), "abc").unwrap());
        assert_eq!(files_in(path, "rt"), Some(vec![path.join("lib")]));
        assert_eq!(files_in(path, "rt-gpu"), Some(vec![path.join("own")]));
        assert_eq!(files_in(path, "r"), None);
    }
}
