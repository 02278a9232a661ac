//! Where the Hub is, and who the user is to it.

use std::fs;
use std::path::PathBuf;

use http::HeaderValue;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::environment::variable;
use crate::error::{Error, Result};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// The URL below which the files of `repository` are at `revision`.
pub fn files_url(repository: &str, revision: &str) -> String {
    let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
    let revision = utf8_percent_encode(revision, ESCAPED);
    format!("{}/{repository}/resolve/{revision}", endpoint.trim_end_matches('/'))
}

/// The user's token, from where Hugging Face's own clients take it.
pub fn token() -> Option<String> {
    let file =
        variable("HF_TOKEN_PATH").map_or_else(|| hf_hub::hf_home().join("token"), PathBuf::from);
    let token = variable("HF_TOKEN").or_else(|| fs::read_to_string(file).ok())?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

/// The header that carries the user's token.
pub fn authorization() -> Result<Option<HeaderValue>> {
    let Some(token) = token() else { return Ok(None) };
    let mut header = HeaderValue::try_from(format!("Bearer {token}"))
        .map_err(|_| Error::invalid("the Hugging Face token has characters that no token has"))?;
    header.set_sensitive(true);
    Ok(Some(header))
}

pub fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
