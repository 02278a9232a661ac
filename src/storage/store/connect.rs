//! From a URL to a client of its store, with the user's credentials.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3};
use object_store::azure::{AzureConfigKey as Azure, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as Google};
use object_store::path::Path;
use object_store::{ClientConfigKey, ObjectStore};
use parking_lot::Mutex;
use url::Url;

use super::hub::HubDataset;
use super::requests::wait;
use super::transport::Connector;
use super::{aws, keyring, web};
use crate::environment::is_on;
use crate::error::{Error, Result};
use crate::secrets::redact;

/// The variable that lets a client without credentials ask the cloud's instance metadata service.
/// Outside a cloud, that request would go to an unknown host and end in a long wait.
const USE_INSTANCE: &str = "EARROW_INSTANCE_CREDENTIALS";
/// Lifts the clients' time limit on a whole request, because a shard is read at the pace of a model.
const NO_TIMEOUT: (ClientConfigKey, &str) = (ClientConfigKey::Timeout, "365d");

/// The client of each store, by its root. Sharing it reuses connections and fetched credentials.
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
    /// The URL of the store's root. For HTTP it includes the public part of the query.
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
            Some("http" | "https") => (Service::Http, web::store(&root, None)?),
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
            (Service::Http, Ok(url)) => keyring::with_path(url, path.as_ref()).into(),
            _ => format!("{}/{path}", self.root).trim_end_matches('/').into(),
        }
    }

    /// A URL whose scheme and host alone name the store, since DataFusion finds stores by those two.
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

/// Splits `url` into its store's root and the path in it.
///
/// Only HTTP paths are percent-encoded. Other stores' URLs hold the key as it is, as in their own tools.
fn split(url: &str) -> Result<(String, String)> {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let (scheme, root_parts) = match scheme.to_ascii_lowercase().as_str() {
        "http" | "https" => {
            keyring::remember(url);
            let mut url = keyring::public_form(&Url::parse(url).map_err(Error::invalid)?);
            let path = keyring::decoded_path(&url);
            url.set_path("");
            return Ok((url.into(), path));
        }
        _ if redact(url) != url => {
            return Err(Error::invalid(
                "its credentials belong in the environment, not in the URL",
            ));
        }
        "s3a" => ("s3".into(), 1),
        "gcs" => ("gs".into(), 1),
        "azure" => ("az".into(), 1),
        // The Hub's own revisions have slashes in their names: `refs/convert/parquet`, `refs/pr/1`.
        "hf" if ["@refs/convert/", "@refs/pr/"].iter().any(|refs| rest.contains(refs)) => {
            ("hf".into(), 5)
        }
        "hf" => ("hf".into(), 3),
        other => (other.to_owned(), 1),
    };
    let end = rest.match_indices('/').nth(root_parts - 1).map_or(rest.len(), |(at, _)| at);
    Ok((format!("{scheme}://{}", rest[..end].trim_end_matches("@main")), rest[end..].into()))
}

fn is_anonymous(has_credentials: bool) -> bool {
    !has_credentials && !is_on(USE_INSTANCE)
}

fn s3(root: &str) -> Result<Arc<dyn ObjectStore>> {
    let builder = AmazonS3Builder::from_env()
        .with_http_connector(Connector)
        .with_url(root)
        .with_config(S3::Client(NO_TIMEOUT.0), NO_TIMEOUT.1);
    let (mut builder, has_profile) = wait(aws::with_profile(builder))?;
    let has = |key| builder.get_config_value(key).is_some();
    // With only half of a pair, the client would go on to the instance's own role.
    let ways: [&[S3]; 4] = [
        &[S3::AccessKeyId],
        &[S3::WebIdentityTokenFile, S3::RoleArn],
        &[S3::ContainerCredentialsRelativeUri],
        &[S3::ContainerCredentialsFullUri, S3::ContainerAuthorizationTokenFile],
    ];
    if is_anonymous(has_profile || ways.iter().any(|keys| keys.iter().all(has))) {
        builder = builder.with_skip_signature(true);
    }
    // An endpoint that was typed as http:// needs no second permission.
    Ok(Arc::new(builder.with_allow_http(true).build()?))
}

fn google(root: &str) -> Result<Arc<dyn ObjectStore>> {
    let mut builder = GoogleCloudStorageBuilder::from_env()
        .with_http_connector(Connector)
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
        .with_http_connector(Connector)
        .with_url(root)
        .with_config(Azure::Client(NO_TIMEOUT.0), NO_TIMEOUT.1);
    let has = |key| builder.get_config_value(key).is_some_and(|value| value != "false");
    let ways: [&[Azure]; 8] = [
        &[Azure::AccessKey],
        &[Azure::SasKey],
        &[Azure::Token],
        &[Azure::ClientSecret, Azure::ClientId, Azure::AuthorityId],
        &[Azure::FederatedTokenFile, Azure::ClientId, Azure::AuthorityId],
        &[Azure::UseAzureCli],
        &[Azure::UseEmulator],
        &[Azure::MsiEndpoint],
    ];
    if is_anonymous(ways.iter().any(|keys| keys.iter().all(has))) {
        builder = builder.with_skip_signature(true);
    }
    Ok(Arc::new(builder.with_allow_http(true).build()?))
}
