//! From a URL to a client of its store, with credentials from the environment.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures::TryStreamExt;
use hf_hub::HFClient;
use hf_hub::repository::RepoTreeEntry;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3};
use object_store::azure::{AzureConfigKey as Azure, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as Google};
use object_store::http::HttpBuilder;
use object_store::path::Path;
use object_store::{ClientConfigKey, ClientOptions, HeaderMap, ObjectMeta, ObjectStore};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use super::Depth;
use crate::error::{Error, ErrorKind, Result};

/// Without credentials, the clients would ask the cloud's instance metadata service, which on any
/// other machine is a stranger's address and a long wait. So that takes this variable.
const USE_INSTANCE: &str = "EARROW_INSTANCE_CREDENTIALS";
/// The clients limit a whole request, and a shard is read at the pace of a model.
const NO_TIMEOUT: (ClientConfigKey, &str) = (ClientConfigKey::Timeout, "365d");

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Clients are shared, so that connections and fetched credentials are.
static CONNECTIONS: LazyLock<Mutex<HashMap<String, Arc<Connection>>>> =
    LazyLock::new(Mutex::default);

#[derive(Debug)]
pub enum Service {
    Bucket,
    Http,
    Hub(HubDataset),
}

#[derive(Debug)]
pub struct Connection {
    /// The URL of the store's root. For HTTP it includes the query.
    root: String,
    pub service: Service,
    pub store: Arc<dyn ObjectStore>,
}

impl Connection {
    /// The connection for `url`, and the path in it.
    pub fn open(url: &str) -> Result<(Arc<Self>, String)> {
        let (root, path) = split(url).map_err(|error| error.about(url))?;
        let mut connections = CONNECTIONS.lock();
        if !connections.contains_key(&root) {
            let connection = Self::connect(root.clone()).map_err(|error| error.about(url))?;
            connections.insert(root.clone(), Arc::new(connection));
        }
        Ok((Arc::clone(&connections[&root]), path))
    }

    fn connect(root: String) -> Result<Self> {
        let (service, store) = match root.split("://").next() {
            Some("s3") => (Service::Bucket, s3(&root)?),
            Some("gs") => (Service::Bucket, google(&root)?),
            Some("az" | "abfs" | "abfss") => (Service::Bucket, azure(&root)?),
            Some("http" | "https") => (Service::Http, http(&root, HeaderMap::new())?),
            Some("hf") => {
                let dataset = HubDataset::new(&root)?;
                let store = dataset.store()?;
                (Service::Hub(dataset), store)
            }
            _ => {
                return Err(Error::invalid(
                    "unknown kind of URL; there are file, s3, gs, az, abfs, http, https and hf",
                ));
            }
        };
        Ok(Self { root, service, store })
    }

    pub fn uri(&self, path: &Path) -> String {
        match (&self.service, Url::parse(&self.root)) {
            (Service::Http, Ok(mut url)) => {
                if let Ok(mut segments) = url.path_segments_mut() {
                    segments.extend(path.as_ref().split('/'));
                }
                url.into()
            }
            _ => format!("{}/{path}", self.root).trim_end_matches('/').into(),
        }
    }

    /// A name for the store that is all in the scheme and host, which is what DataFusion goes by.
    pub fn registry_url(&self) -> Result<Url> {
        Url::parse(&format!("earrow://{}", BASE64_URL_SAFE_NO_PAD.encode(&self.root)))
            .map_err(Error::internal)
    }
}

/// The store that `url` is in, which may be a [`Connection::registry_url`] from another process.
pub fn store_at(url: &Url) -> Result<Arc<dyn ObjectStore>> {
    let root = match url.scheme() {
        "earrow" => {
            let root = BASE64_URL_SAFE_NO_PAD.decode(url.authority()).map_err(Error::invalid)?;
            String::from_utf8_lossy(&root).into()
        }
        "hf" => return Err(Error::invalid("only earrow's table functions read hf:// URLs")),
        scheme => format!("{scheme}://{}", url.authority()),
    };
    Ok(Arc::clone(&Connection::open(&root)?.0.store))
}

/// Only HTTP paths are percent-encoded. Other stores' URLs hold the key as it is, as in their own tools.
fn split(url: &str) -> Result<(String, String)> {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let (scheme, root_parts) = match scheme.to_ascii_lowercase().as_str() {
        "http" | "https" => {
            let mut url = Url::parse(url).map_err(Error::invalid)?;
            let path = percent_decode_str(url.path()).decode_utf8_lossy().into();
            url.set_path("");
            return Ok((url.into(), path));
        }
        "s3a" => ("s3".into(), 1),
        "gcs" => ("gs".into(), 1),
        "azure" => ("az".into(), 1),
        "hf" => ("hf".into(), 3),
        other => (other.to_owned(), 1),
    };
    let end = rest.match_indices('/').nth(root_parts - 1).map_or(rest.len(), |(at, _)| at);
    Ok((format!("{scheme}://{}", rest[..end].trim_end_matches("@main")), rest[end..].into()))
}

fn is_anonymous(has_credentials: bool) -> bool {
    !has_credentials && !matches!(std::env::var(USE_INSTANCE).as_deref(), Ok("1" | "true"))
}

fn s3(root: &str) -> Result<Arc<dyn ObjectStore>> {
    let mut builder = AmazonS3Builder::from_env()
        .with_url(root)
        .with_config(S3::Client(NO_TIMEOUT.0), NO_TIMEOUT.1);
    let has = |key| builder.get_config_value(key).is_some();
    let keys = [
        S3::AccessKeyId,
        S3::WebIdentityTokenFile,
        S3::ContainerCredentialsRelativeUri,
        S3::ContainerCredentialsFullUri,
    ];
    if is_anonymous(keys.iter().any(has)) {
        builder = builder.with_skip_signature(true);
    }
    // An endpoint that was typed as http:// needs no second permission.
    Ok(Arc::new(builder.with_allow_http(true).build()?))
}

fn google(root: &str) -> Result<Arc<dyn ObjectStore>> {
    let mut builder = GoogleCloudStorageBuilder::from_env()
        .with_url(root)
        .with_config(Google::Client(NO_TIMEOUT.0), NO_TIMEOUT.1);
    let has = |key| builder.get_config_value(key).is_some();
    let login = dirs::home_dir()
        .map(|home| home.join(".config/gcloud/application_default_credentials.json"));
    let keys = [Google::ServiceAccount, Google::ServiceAccountKey, Google::ApplicationCredentials];
    if is_anonymous(keys.iter().any(has) || login.is_some_and(|login| login.exists())) {
        builder = builder.with_skip_signature(true);
    }
    Ok(Arc::new(builder.with_config(Google::Client(ClientConfigKey::AllowHttp), "true").build()?))
}

fn azure(root: &str) -> Result<Arc<dyn ObjectStore>> {
    let mut builder = MicrosoftAzureBuilder::from_env()
        .with_url(root)
        .with_config(Azure::Client(NO_TIMEOUT.0), NO_TIMEOUT.1);
    let has = |key| builder.get_config_value(key).is_some_and(|value| value != "false");
    let keys = [
        Azure::AccessKey,
        Azure::SasKey,
        Azure::Token,
        Azure::ClientSecret,
        Azure::FederatedTokenFile,
        Azure::UseAzureCli,
        Azure::UseEmulator,
        Azure::MsiEndpoint,
    ];
    if is_anonymous(keys.iter().any(has)) {
        builder = builder.with_skip_signature(true);
    }
    Ok(Arc::new(builder.with_allow_http(true).build()?))
}

fn http(root: &str, headers: HeaderMap) -> Result<Arc<dyn ObjectStore>> {
    let options = ClientOptions::new()
        .with_allow_http(true)
        .with_timeout_disabled()
        .with_default_headers(headers);
    Ok(Arc::new(HttpBuilder::new().with_url(root).with_client_options(options).build()?))
}

/// A dataset on the Hugging Face Hub: its files are plain HTTP, and its listing is the Hub's API.
#[derive(Clone, Debug)]
pub struct HubDataset {
    owner: String,
    name: String,
    revision: String,
}

impl HubDataset {
    fn new(root: &str) -> Result<Self> {
        let id = root.strip_prefix("hf://datasets/").and_then(|id| id.split_once('/'));
        let (owner, name) =
            id.ok_or_else(|| Error::invalid("expected hf://datasets/OWNER/NAME[@REVISION]/PATH"))?;
        let (name, revision) = name.split_once('@').unwrap_or((name, "main"));
        let revision = percent_decode_str(revision).decode_utf8_lossy().into();
        Ok(Self { owner: owner.into(), name: name.into(), revision })
    }

    fn store(&self) -> Result<Arc<dyn ObjectStore>> {
        let saved = || std::fs::read_to_string(hf_hub::hf_home().join("token")).ok();
        let mut headers = HeaderMap::new();
        if let Some(token) =
            std::env::var("HF_TOKEN").ok().or_else(saved).filter(|token| !token.trim().is_empty())
        {
            let value = format!("Bearer {}", token.trim()).parse();
            headers.insert(
                "authorization",
                value.map_err(|_| Error::invalid("HF_TOKEN is not a token"))?,
            );
        }
        let endpoint =
            std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
        let Self { owner, name, revision } = self;
        let revision = utf8_percent_encode(revision, ESCAPED);
        http(
            &format!(
                "{}/datasets/{owner}/{name}/resolve/{revision}",
                endpoint.trim_end_matches('/')
            ),
            headers,
        )
    }

    pub async fn list(self, folder: Path, depth: Depth) -> Result<Vec<ObjectMeta>> {
        let entries = async {
            let dataset = HFClient::new()?.dataset(self.owner, self.name);
            let folder = Some(folder.to_string()).filter(|folder| !folder.is_empty());
            let tree = dataset.list_tree().revision(self.revision).maybe_path_in_repo(folder);
            tree.recursive(depth == Depth::Descendants).send()?.try_collect::<Vec<_>>().await
        };
        let entries = entries.await.map_err(|error| match &error {
            hf_hub::HFError::Http { context } if context.status == 404 => {
                Error::new(ErrorKind::Missing, error)
            }
            hf_hub::HFError::EntryNotFound { .. } | hf_hub::HFError::RepoNotFound { .. } => {
                Error::new(ErrorKind::Missing, error)
            }
            _ => Error::new(ErrorKind::Io, error),
        })?;
        let file = |entry| match entry {
            RepoTreeEntry::File { path, size, oid, .. } => Some(ObjectMeta {
                location: Path::parse(path).ok()?,
                last_modified: Default::default(),
                size,
                e_tag: Some(oid),
                version: None,
            }),
            RepoTreeEntry::Directory { .. } => None,
        };
        Ok(entries.into_iter().filter_map(file).collect())
    }
}
