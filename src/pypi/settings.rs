//! The user's mirror and proxy, from where pip takes them: <https://pip.pypa.io/en/stable/topics/configuration/>.

use std::collections::HashMap;
use std::env::consts::OS;
use std::fs;
use std::path::PathBuf;

use url::Url;

use super::installed::python_prefix;
use crate::environment::{is_yes, variable};
use crate::error::{About, Result};

const PYPI: &str = "https://pypi.org/simple";

pub struct Settings {
    /// The roots of the package indexes, in the order in which they are asked.
    pub indexes: Vec<String>,
    /// Folders of wheels and pages of links, which are tried before the indexes.
    pub find_links: Vec<String>,
    pub proxy: Option<String>,
    /// The path of more certificates to trust.
    pub cert: Option<String>,
    /// The path of the user's own key and certificate.
    pub client_cert: Option<String>,
    trusted_hosts: Vec<String>,
}

impl Settings {
    pub fn read() -> Result<Self> {
        let in_files = read_files()?;
        let one = |name: &str| {
            variable(&format!("PIP_{}", name.to_uppercase()))
                .or_else(|| in_files.get(name).cloned())
        };
        let many = |name: &str| {
            one(name)
                .iter()
                .flat_map(|text| text.split_whitespace())
                .map(|item| expand_home(item.into()))
                .collect()
        };
        let index = one("index_url")
            .or_else(|| variable("UV_DEFAULT_INDEX").map(without_name))
            .or_else(|| variable("UV_INDEX_URL"))
            .unwrap_or_else(|| PYPI.into());
        let indexes = match one("no_index").is_some_and(|value| is_yes(&value)) {
            true => Vec::new(),
            false => [vec![index], many("extra_index_url")].concat(),
        };
        Ok(Self {
            indexes,
            find_links: many("find_links"),
            proxy: one("proxy"),
            cert: one("cert").or_else(|| variable("REQUESTS_CA_BUNDLE")).map(expand_home),
            client_cert: one("client_cert").map(expand_home),
            trusted_hosts: many("trusted_host"),
        })
    }

    /// Whether the user has said that the server of `url` needs no valid certificate.
    pub fn trusts(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
        self.trusted_hosts.iter().any(|trusted| *trusted == host || *trusted == with_port)
    }
}

/// The settings that apply to `pip download` and `pip install`, by their names with `_` for `-`.
fn read_files() -> Result<HashMap<String, String>> {
    let files = config_files().into_iter().filter(|path| path.is_file());
    let texts = files.map(|path| fs::read_to_string(&path).about(path.display()));
    let texts = texts.collect::<Result<Vec<_>>>()?;
    let settings = ["global", "install", "download"]
        .into_iter()
        .flat_map(|name| texts.iter().flat_map(move |text| section(text, name)));
    Ok(settings.filter(|(_, value)| !value.is_empty()).collect())
}

/// The settings of the section `name`, as Python's `configparser` reads them: a value goes on over the lines that
/// are indented further than its name. Rust's crates for INI files take any indented line for such a continuation.
fn section(text: &str, name: &str) -> Vec<(String, String)> {
    let (mut settings, mut is_wanted, mut open) = (Vec::<(String, String)>::new(), false, None);
    for line in text.lines() {
        let (indent, line) = (line.len() - line.trim_start().len(), line.trim());
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if open.is_some_and(|own| indent > own) {
            if let Some((_, value)) = settings.last_mut().filter(|_| is_wanted) {
                *value = format!("{value} {line}").trim().into();
            }
        } else if let Some(header) = line.strip_prefix('[') {
            (is_wanted, open) = (header.split(']').next() == Some(name), None);
        } else if let Some((key, value)) = line.split_once(['=', ':']) {
            let key = key.trim().to_lowercase().replace('-', "_");
            settings.extend(is_wanted.then(|| (key, value.trim().into())));
            open = Some(indent);
        }
    }
    settings
}

/// The URL of an index that uv's settings may give as `NAME=URL`.
fn without_name(index: String) -> String {
    index
        .split_once('=')
        .filter(|(name, _)| !name.contains('/'))
        .map_or(&*index, |(_, url)| url)
        .into()
}

/// `path` with the user's home folder in place of a leading `~`.
fn expand_home(path: String) -> String {
    let below = path.strip_prefix("~/").zip(dirs::home_dir());
    below.map_or_else(|| path.clone(), |(rest, home)| home.join(rest).display().to_string())
}

/// pip's files of settings. Each overrides those before it.
fn config_files() -> Vec<PathBuf> {
    let chosen = variable("PIP_CONFIG_FILE").map(PathBuf::from);
    if chosen.as_ref().is_some_and(|path| path.as_os_str() == "/dev/null") {
        return Vec::new();
    }
    let mut folders: Vec<PathBuf> = match OS {
        "windows" => vec![r"C:\ProgramData\pip".into()],
        "macos" => vec!["/Library/Application Support/pip".into()],
        _ => {
            let shared = variable("XDG_CONFIG_DIRS").unwrap_or_else(|| "/etc/xdg".into());
            let shared = std::env::split_paths(&shared).map(|folder| folder.join("pip"));
            shared.chain(["/etc".into()]).collect()
        }
    };
    if !chosen.as_ref().is_some_and(|path| path.exists()) {
        let home = dirs::home_dir();
        folders.extend(home.iter().map(|home| home.join(".pip")));
        folders.extend(home.filter(|_| OS == "macos").map(|home| home.join(".config/pip")));
        folders.extend(dirs::config_dir().map(|folder| folder.join("pip")));
    }
    folders.extend(python_prefix());
    let name = if OS == "windows" { "pip.ini" } else { "pip.conf" };
    folders.into_iter().map(|folder| folder.join(name)).chain(chosen).collect()
}
