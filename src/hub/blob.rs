//! The Hub's cache names a file by its hash, so the name tells whether the file is intact.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use itertools::Itertools;
use sha1::Sha1;
use sha2::{Digest, Sha256};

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

fn hash<D: Digest>(header: &str, path: &Path) -> io::Result<String> {
    let mut file = BufReader::with_capacity(1 << 20, File::open(path)?);
    let mut hasher = D::new_with_prefix(header);
    while let len @ 1.. = file.fill_buf()?.len() {
        hasher.update(file.buffer());
        file.consume(len);
    }
    Ok(format!("{:02x}", hasher.finalize().iter().format("")))
}
