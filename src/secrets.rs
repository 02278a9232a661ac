//! Passwords and signatures in URLs, which are never stored, exported or printed.
//!
//! A URL without them is its public form, and names the same file whoever signed it and when.

use std::borrow::Cow;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};
use sha2::{Digest, Sha256};

/// The login in a URL.
///
/// In HTTP a user's name alone may be a token. Azure's `abfss://container@account` has no secret,
/// so other schemes count only with a password, in which AWS allows slashes.
static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
    let plain = r"-A-Za-z0-9._~%!$&*+=^";
    let http = format!(r"(?<http>https?://)[{plain}]*(?::[^/\s?#\x22]*)?@");
    let other = format!(r"(?<other>[a-z0-9]://)[{plain}]+:[{plain}/:]*[{plain}]@");
    Regex::new(&format!("(?i){http}|{other}")).expect("a valid pattern")
});

/// A URL up to its query, and the query. The query ends at the `::` of a list of inputs, and before
/// the punctuation of a sentence.
static QUERY: LazyLock<Regex> = LazyLock::new(|| {
    let query = r#"(?:[:,;.)]?[^\s'"`<>\\#:,;.)]|[,;.)]+[^\s'"`<>\\#:,;.)])*"#;
    Regex::new(&format!(r#"(://[^?\n"]*)\?({query})"#)).expect("a valid pattern")
});

/// The names of parameters that make up a signature, in lower case and with `_` between words.
static SIGNATURE: LazyLock<Regex> = LazyLock::new(|| {
    let words = "sig|sign|exp|policy|hmac|key_pair_id|x_(?:amz|goog|oss)_.*";
    let endings = "signature|expires|expiry|credential|access_?(?:key_?)?id";
    Regex::new(&format!("(?:(?:^|_)(?:{words})|{endings})$")).expect("a valid pattern")
});

/// The names of parameters that hold a token. A token grants access, and may also be all that says
/// which file is meant.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let endings = "token|secret|password|authorization|(?:api|access|auth|secret|private)_?key";
    Regex::new(&format!("(?:(?:^|_)(?:auth|pass|passwd|pwd|jwt)|{endings})$"))
        .expect("a valid pattern")
});

/// The names of parameters that hold a credential as often as they hold a file's name.
const AMBIGUOUS: [&str; 5] = ["key", "code", "hash", "md5", "session"];
/// The shortest value of an [`AMBIGUOUS`] parameter that is taken for a credential.
const SHORTEST_KEY: usize = 16;
/// The prefix of the hash that replaces a secret parameter's value.
pub const STAND_IN: &str = "redacted-";
/// The parameters of an Azure shared access signature, apart from `sig`.
const AZURE_PARTS: [&str; 21] = [
    "sv", "ss", "srt", "sp", "se", "st", "spr", "sip", "sr", "si", "sdd", "ses", "skoid", "sktid",
    "skt", "ske", "sks", "skv", "saoid", "suoid", "scid",
];

/// `text`, with each URL in it in its public form.
pub fn redact(text: &str) -> Cow<'_, str> {
    if !text.contains("://") {
        return text.into();
    }
    let without_logins = LOGIN.replace_all(text, "$http$other");
    let public = QUERY.replace_all(&without_logins, |url: &Captures<'_>| {
        match split_query(&url[1], &url[2]) {
            (_, secret) if secret.is_empty() => url[0].to_owned(),
            (public, _) if public.is_empty() => url[1].to_owned(),
            (public, _) => format!("{}?{public}", &url[1]),
        }
    });
    if public == text { text.into() } else { public.into_owned().into() }
}

/// Splits `query` into its public parameters, which say which file at `path` is meant, such as `id=5`,
/// and its secret ones. A parameter that may be both is in both, with a hash for its public value.
pub fn split_query(path: &str, query: &str) -> (String, String) {
    let is_signed = has_signature(query);
    let is_azure = query.split('&').any(|parameter| parameter.starts_with("sig="));
    let suffix =
        path.rsplit('/').next().and_then(|last| last.rsplit_once('.')).map(|(_, suffix)| suffix);
    let names_file =
        suffix.is_some_and(|suffix| !["php", "asp", "aspx", "cgi", "jsp"].contains(&suffix));

    let (mut public, mut secret) = (Vec::<Cow<'_, str>>::new(), Vec::new());
    for parameter in query.split('&') {
        let (name, (spelled, value)) =
            (name_of(parameter).unwrap_or_default(), parameter.split_once('=').unwrap_or_default());
        let may_be_key = AMBIGUOUS.contains(&&*name)
            && value.len() >= SHORTEST_KEY
            && !value.contains(['.', '/']);
        let is_token = TOKEN.is_match(&name);
        if value.starts_with(STAND_IN) {
            public.push(parameter.into());
        } else if SIGNATURE.is_match(&name)
            || (is_azure && AZURE_PARTS.contains(&&*name))
            || (is_token && (names_file || is_signed))
            || (may_be_key && names_file && is_signed)
        {
            secret.push(parameter);
        } else if is_token || may_be_key {
            public.push(
                format!("{spelled}={STAND_IN}{:02x}", Sha256::digest(value)[..8].iter().format(""))
                    .into(),
            );
            secret.push(parameter);
        } else {
            public.push(parameter.into());
        }
    }
    (public.join("&"), secret.join("&"))
}

/// Whether `query` is signed or expires, so that two that differ may well be for one file.
pub fn has_signature(query: &str) -> bool {
    query.split('&').filter_map(name_of).any(|name| SIGNATURE.is_match(&name))
}

/// The name in `name=value`, in lower case and with `_` between words.
fn name_of(parameter: &str) -> Option<String> {
    parameter.split_once('=').map(|(name, _)| name.to_ascii_lowercase().replace('-', "_"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_and_what_names_the_file_stays() {
        for (text, public) in [
            ("https://me:p%40ss@host:81/a@b.tar", "https://host:81/a@b.tar"),
            ("http://token@host/a.wav?id=5&accessToken=x", "http://host/a.wav?id=5"),
            ("https://h/a?X-Amz-Date=1&X-Amz-Signature=f: denied", "https://h/a: denied"),
            ("https://h/a?sv=1&se=2026-01-01T00:00:00Z&sig=a%2B&v=2", "https://h/a?v=2"),
            (
                "https://h/a?Expires=1&Key-Pair-Id=2::https://h/b.tar?api_key=3",
                "https://h/a::https://h/b.tar",
            ),
            (
                "read_audio('https://h/x {0..3}.tar?token=a.b.c')",
                "read_audio('https://h/x {0..3}.tar')",
            ),
            // The first 8 bytes of the SHA-256 of "abc", from FIPS 180-2.
            ("https://h/get?token=abc", "https://h/get?token=redacted-ba7816bf8f01cfea"),
            ("postgres://me:pw@db/x", "postgres://db/x"),
            (r#"{"u": "s3://id:se/cret@b/k"}"#, r#"{"u": "s3://b/k"}"#),
        ] {
            assert_eq!(redact(text), public);
        }
        for text in [
            "abfss://box@acct/a",
            "hf://datasets/o/n@v1/a",
            "http://h/get?key=a.wav&se=1",
            "http://h/get.wav?key=utt1&passage=2&design=3",
            "Go to https://h.com now. Ready?Sign up",
            "请访问https://h.com或写信给bob@h.com",
            "https://h/get?token=redacted-ba7816bf8f01cfea",
        ] {
            assert_eq!(redact(text), text);
        }
    }
}
