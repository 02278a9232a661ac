//! The credentials of the HTTP URLs that this process has been given.
//!
//! Everything else holds only a URL's public form, so it cannot leak them. They are put back just
//! before a request is sent.

use std::collections::HashMap;
use std::sync::LazyLock;

use parking_lot::RwLock;
use url::Url;

use crate::secrets::{STAND_IN, redact, split_query};

/// The variable with signed URLs, separated by white space, for files known only from stored references.
pub const SIGNED_URLS: &str = "EARROW_SIGNED_URLS";

static KEYRING: LazyLock<RwLock<Keyring>> = LazyLock::new(|| {
    let mut keyring = Keyring::default();
    let urls = std::env::var(SIGNED_URLS).unwrap_or_default();
    urls.split_whitespace().filter_map(|url| Url::parse(url).ok()).for_each(|url| keyring.add(url));
    RwLock::new(keyring)
});

#[derive(Default)]
struct Keyring {
    /// URLs as they were given, by their public forms. A signature covers the path's exact spelling.
    files: HashMap<String, Url>,
    /// The latest URL given below each folder. A password or an Azure signature opens its neighbours too.
    folders: HashMap<String, Url>,
}

/// A URL to request in place of a public one.
pub enum Signed {
    /// The URL that was given for this very file.
    Given(Url),
    /// The URL with the credentials of a file near it, which may not be valid for it.
    Borrowed(Url),
}

impl Keyring {
    fn add(&mut self, url: Url) {
        self.folders.extend(folders_above(&url).map(|folder| (folder, url.clone())));
        self.files.insert(public_form(&url).into(), url);
    }
}

/// The URLs of the folders above `url`, the nearest first.
fn folders_above(url: &Url) -> impl Iterator<Item = String> {
    let (origin, path) = (url.origin().ascii_serialization(), url.path());
    path.rmatch_indices('/').map(move |(slash, _)| format!("{origin}{}", &path[..slash]))
}

/// `url` without its credentials, and with one spelling for its path.
pub fn public_form(url: &Url) -> Url {
    let mut public = url.clone();
    let _ = (public.set_username(""), public.set_password(None));
    let query =
        url.query().map(|query| split_query(url.path(), query).0).filter(|query| !query.is_empty());
    public.set_query(query.as_deref());
    public.set_fragment(None);
    with_path(public, &decoded_path(url))
}

/// The path of `url`, percent-decoded. A slash inside a segment, as in `refs%2Fconvert`, stays
/// escaped, because servers tell it from a plain one.
pub fn decoded_path(url: &Url) -> String {
    let decoded = |segment| percent_encoding::percent_decode_str(segment).decode_utf8_lossy();
    let segments = url.path().split('/').filter(|segment| !segment.is_empty());
    segments.map(|segment| decoded(segment).replace('/', "%2F")).collect::<Vec<_>>().join("/")
}

/// `url` with its path replaced by `path`, which is in the form that [`decoded_path`] gives.
pub fn with_path(mut url: Url, path: &str) -> Url {
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.clear().extend(path.split('/'));
    }
    url.set_path(&url.path().replace("%252F", "%2F"));
    url
}

/// The public form of `text`. If it is an HTTP URL with credentials, they are used from now on.
pub fn remember(text: &str) -> String {
    if let Some(url) = with_credentials(text) {
        KEYRING.write().add(url);
    }
    redact(text).into()
}

/// Like [`remember`], for a URL that was stored long ago: any other credentials are likely fresher.
pub fn remember_stored(text: &str) -> String {
    if let Some(url) = with_credentials(text).filter(|url| sign(url).is_none()) {
        KEYRING.write().files.insert(public_form(&url).into(), url);
    }
    redact(text).into()
}

/// `sql` without credentials. Each quoted text in it is replaced by what `remember` returns for it.
pub fn remember_in_sql(sql: &str, remember: fn(&str) -> String) -> String {
    sql.split('\'').map(remember).collect::<Vec<_>>().join("'")
}

fn with_credentials(text: &str) -> Option<Url> {
    let is_http = text.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("http"));
    let url = Url::parse(Some(text).filter(|_| is_http && text.contains(['@', '?']))?).ok()?;
    let is_signed = url.query().is_some_and(|query| !split_query(url.path(), query).1.is_empty());
    (is_signed || !url.username().is_empty() || url.password().is_some()).then_some(url)
}

/// `url` with credentials, if there are any for it.
pub fn sign(url: &Url) -> Option<Signed> {
    let (keyring, public) = (KEYRING.read(), public_form(url));
    if let Some(given) = keyring.files.get(public.as_str()) {
        return Some(Signed::Given(given.clone()));
    }
    // A neighbour's value in the place of a hash would fetch the neighbour.
    if public.query().is_some_and(|query| query.contains(STAND_IN)) {
        return None;
    }
    let neighbour = folders_above(&public).find_map(|folder| keyring.folders.get(&folder))?;
    Some(Signed::Borrowed(with_credentials_of(neighbour, public)))
}

/// `public` with the login and the secret parameters of `signed`.
pub fn with_credentials_of(signed: &Url, mut public: Url) -> Url {
    let _ = (public.set_username(signed.username()), public.set_password(signed.password()));
    let (identifying, secret) = split_query(signed.path(), signed.query().unwrap_or_default());
    match public.query().unwrap_or_default() {
        own if own == identifying => public.set_query(signed.query()),
        "" => public.set_query(Some(&secret)),
        own => public.set_query(Some(format!("{own}&{secret}").trim_end_matches('&'))),
    }
    public
}

/// All URLs that were given with credentials, for a cluster's executors.
#[cfg(feature = "cluster")]
pub fn all() -> Vec<String> {
    KEYRING.read().files.values().map(Url::to_string).collect()
}
