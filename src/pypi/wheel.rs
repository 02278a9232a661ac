//! The wheels that earrow knows, and taking files out of one.

use std::env::consts::{ARCH, OS};
use std::fs::File;
use std::path::Path;

use super::index::{self, Wheel};
use super::settings::Settings;
use crate::error::{About, Error, Result};

/// A SHA-256 and a file's name on each line, as `sha256sum` prints them. The choice of a Python version is
/// arbitrary, since no Python code in a wheel is used.
const WHEELS: &str = include_str!("wheels.sha256");

/// The wheel of a package for a system and a processor, which have their names in [`std::env::consts`].
fn choose(package: &str, version: &str, os: &str, arch: &str) -> Option<Wheel> {
    let (system, processor) = match (os, arch) {
        ("linux", _) => ("-manylinux", arch),
        ("macos", "aarch64") => ("-macosx", "arm64"),
        ("windows", "aarch64") => ("-win", "arm64"),
        ("windows", "x86_64") => ("-win", "amd64"),
        _ => (os, arch),
    };
    let (start, end) =
        (format!("{}-{version}-", package.replace('-', "_")), format!("_{processor}.whl"));
    let fits = |file: &str| {
        file.starts_with(&start)
            && (file.ends_with("-any.whl") || (file.contains(system) && file.ends_with(&end)))
    };
    let (sha256, file) =
        WHEELS.lines().filter_map(|line| line.split_once("  ")).find(|(_, file)| fits(file))?;
    Some(Wheel { project: package.to_lowercase(), file, sha256 })
}

/// Fetches a package's wheel for this machine, and copies into `folder` the files whose paths end in `members`.
pub fn extract(package: &str, version: &str, members: &[&str], folder: &Path) -> Result<()> {
    let wheel = choose(package, version, OS, ARCH).ok_or_else(|| {
        Error::model(format!(
            "{package} {version} has no build for {OS} on {ARCH}; set ORT_DYLIB_PATH to one of your own"
        ))
    })?;
    let download = tempfile::NamedTempFile::new_in(folder).about(folder.display())?;
    let fetched =
        Settings::read().and_then(|settings| index::fetch(&wheel, &settings, download.path()));
    fetched.map_err(|error| {
        Error::model(format!(
            "cannot fetch {package} {version} ({error}); check the network and PIP_INDEX_URL, or run `earrow setup` on a machine that can, and copy its cache (EARROW_HOME) here"
        ))
    })?;

    let mut archive = zip::ZipArchive::new(download.reopen()?).map_err(Error::internal)?;
    for member in members.iter().map(Path::new) {
        let count = archive.len();
        let is_it = |&at: &usize| {
            let name = archive.by_index_raw(at).ok().and_then(|file| file.enclosed_name());
            name.is_some_and(|name| name.ends_with(member))
        };
        let at = (0..count).find(is_it).ok_or_else(|| {
            Error::model(format!("{} has no {}; set ORT_DYLIB_PATH", wheel.file, member.display()))
        })?;
        let mut content = archive.by_index(at).map_err(Error::internal)?;
        let target = folder.join(member.file_name().unwrap_or_default());
        File::create(&target)
            .and_then(|mut file| std::io::copy(&mut content, &mut file))
            .about(target.display())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_platform_gets_its_own_wheel() {
        for (package, version, os, arch, end) in [
            ("onnxruntime", "1.32.0", "linux", "x86_64", Some("manylinux_2_28_x86_64.whl")),
            ("onnxruntime", "1.32.0", "linux", "aarch64", Some("manylinux_2_28_aarch64.whl")),
            ("onnxruntime", "1.32.0", "macos", "aarch64", Some("macosx_14_0_arm64.whl")),
            ("onnxruntime", "1.32.0", "windows", "aarch64", Some("win_arm64.whl")),
            ("onnxruntime", "1.32.0", "macos", "x86_64", None),
            ("onnxruntime", "1.32.0", "freebsd", "x86_64", None),
            ("onnxruntime-gpu", "1.32.0", "linux", "aarch64", Some("manylinux_2_34_aarch64.whl")),
            ("silero-vad", "6.3", "freebsd", "riscv64", Some("py3-none-any.whl")),
        ] {
            let file = choose(package, version, os, arch).map(|wheel| wheel.file);
            assert_eq!(file.is_some(), end.is_some(), "{package} on {os} {arch}");
            assert!(file.zip(end).is_none_or(|(file, end)| file.ends_with(end)), "{file:?}");
        }
    }
}
