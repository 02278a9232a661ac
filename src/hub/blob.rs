//! The Hub's cache names a file by its hash, so the name tells whether the file is intact.

use std::io;
use std::path::Path;

use sha1::Sha1;
use sha2::Sha256;

use crate::files::hash;

/// Whether the file at `path` has the hash that its name starts with. One whose name is no hash passes.
pub fn is_intact(path: &Path) -> io::Result<bool> {
    let name = path.file_prefix().unwrap_or_default().to_string_lossy();
    let as_in_git = format!("blob {}\0", path.metadata()?.len());
    Ok(match name.len() {
        _ if !name.bytes().all(|byte| byte.is_ascii_hexdigit()) => true,
        64 => hash::<Sha256>("", path)? == name,
        // A mirror may give the hash of the content alone.
        40 => hash::<Sha1>(&as_in_git, path)? == name || hash::<Sha1>("", path)? == name,
        _ => true,
    })
}
