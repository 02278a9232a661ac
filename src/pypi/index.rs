//! Finding a wheel on the user's package indexes, and downloading it.

use std::fs::{self, File};
use std::path::Path;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use reqwest::header::ACCEPT;
use reqwest::{Certificate, Identity, Proxy, Response};
use sha2::Sha256;
use url::Url;

use super::settings::Settings;
use crate::download::{self, failure, refusal};
use crate::error::{About, Error, ErrorKind, Result};
use crate::files::hash;

pub struct Wheel {
    /// The name of its page on an index.
    pub project: String,
    pub file: &'static str,
    pub sha256: &'static str,
}

/// Puts `wheel` at `target`, from the first place that has it with the right hash.
pub fn fetch(wheel: &Wheel, settings: &Settings, target: &Path) -> Result<()> {
    let pages = settings
        .indexes
        .iter()
        .map(|index| format!("{}/{}/", index.trim_end_matches('/'), wheel.project));
    let mut failures = Vec::new();
    for place in settings.find_links.iter().cloned().chain(pages) {
        let fetched = match Url::parse(&place) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => {
                download::with_retries(async || from_page(wheel, &url, settings, target).await)
            }
            url => {
                let folder = url.ok().and_then(|url| url.to_file_path().ok());
                from_folder(wheel, &folder.unwrap_or_else(|| place.clone().into()), target)
            }
        };
        match fetched {
            Ok(()) => return Ok(()),
            Err(error) => failures.push(error.about(place)),
        }
    }
    Err(Error::model(match failures.is_empty() {
        true => "pip is set to use no index".into(),
        false => failures.iter().join("; "),
    }))
}

fn from_folder(wheel: &Wheel, folder: &Path, target: &Path) -> Result<()> {
    // `fs::copy` would make the copy of a read-only wheel read-only.
    let mut source = File::open(folder.join(wheel.file)).about(wheel.file)?;
    std::io::copy(&mut source, &mut File::create(target)?)?;
    check(wheel, target)
}

/// Downloads the wheel from a page of links, such as those of PEP 503's simple index.
async fn from_page(wheel: &Wheel, page: &Url, settings: &Settings, target: &Path) -> Result<()> {
    static LINK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i)href\s*=\s*["']([^"']+)"#).expect("the pattern is valid")
    });
    let reply = get(page.clone(), "text/html", settings).await?;
    if !reply.status().is_success() {
        return Err(refusal(reply.status()));
    }
    let (base, html) = (reply.url().clone(), reply.text().await.map_err(failure)?);
    let mut url = LINK
        .captures_iter(&html)
        .filter_map(|link| base.join(&html_escape::decode_html_entities(&link[1])).ok())
        .find(|url| url.path().rsplit('/').next() == Some(wheel.file))
        .ok_or_else(|| Error::model(format!("it has no {}", wheel.file)))?;
    // An index's login is for its own server alone.
    if url.origin() == page.origin() && url.username().is_empty() {
        let _ = url.set_username(page.username()).and(url.set_password(page.password()));
    }
    download::save(get(url, "*/*", settings).await?, target, wheel.file).await?;
    check(wheel, target)
}

async fn get(url: Url, accepted: &str, settings: &Settings) -> Result<Response> {
    let pem = |path: &String| fs::read(path).about(path);
    let mut client = download::client().tls_danger_accept_invalid_certs(settings.trusts(&url));
    if let Some(proxy) = &settings.proxy {
        client = client.proxy(Proxy::all(proxy).map_err(failure).about("pip's proxy")?);
    }
    if let Some(path) = &settings.cert {
        let roots = Certificate::from_pem_bundle(&pem(path)?).map_err(failure).about(path)?;
        client = client.tls_certs_merge(roots);
    }
    if let Some(path) = &settings.client_cert {
        client = client.identity(Identity::from_pem(&pem(path)?).map_err(failure).about(path)?);
    }
    let netrc = netrc::Netrc::new().ok().filter(|_| url.username().is_empty());
    let login = netrc.as_ref().and_then(|netrc| netrc.hosts.get(url.host_str()?));
    let mut request = client.build().map_err(failure)?.get(url).header(ACCEPT, accepted);
    if let Some(login) = login {
        request = request.basic_auth(&login.login, Some(&login.password));
    }
    download::send(request).await
}

fn check(wheel: &Wheel, path: &Path) -> Result<()> {
    match hash::<Sha256>("", path)? {
        found if found == wheel.sha256 => Ok(()),
        found => Err(Error::new(
            ErrorKind::Io,
            format_args!("its {} has SHA-256 {found}, not {}", wheel.file, wheel.sha256),
        )),
    }
}
