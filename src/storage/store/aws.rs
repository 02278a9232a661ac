//! S3's credentials, region and endpoint from a profile in `~/.aws`, which `object_store` does not read.

use std::error::Error as _;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_types::service_config::ServiceConfigKey;
use object_store::CredentialProvider;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3, AwsCredential};
use tokio::sync::Mutex;

use crate::environment::is_yes;
use crate::error::{Error, Result, root_cause};

/// Credentials are renewed this long before they expire, so that a request does not outlive them.
const MARGIN: Duration = Duration::from_secs(300);
/// The time between tries, while a source fails or keeps giving the credentials that are about to expire.
const PAUSE: Duration = Duration::from_secs(30);

/// Gives `builder` whatever the user's profile has and the environment has not set. Also gives whether that
/// includes credentials.
pub async fn with_profile(mut builder: AmazonS3Builder) -> Result<(AmazonS3Builder, bool)> {
    // The SDK's own chain for the region would end at the instance metadata service.
    let region =
        RegionProviderChain::first_try(builder.get_config_value(&S3::Region).map(Region::new))
            .or_else(ProfileFileRegionProvider::new())
            .or_else("us-east-1")
            .region()
            .await;
    builder = region.iter().fold(builder, |builder, region| builder.with_region(region.as_ref()));
    if builder.get_config_value(&S3::Endpoint).is_none() {
        builder = endpoint(region.clone())
            .await?
            .into_iter()
            .fold(builder, AmazonS3Builder::with_endpoint);
    }
    let is_anonymous =
        builder.get_config_value(&S3::SkipSignature).is_some_and(|skip| is_yes(&skip));
    if is_anonymous || builder.get_config_value(&S3::AccessKeyId).is_some() {
        return Ok((builder, false));
    }

    let config = ProviderConfig::without_region().with_region(region);
    let profile = ProfileFileCredentialsProvider::builder().configure(&config).build();
    match profile.provide_credentials().await {
        Ok(found) => {
            let renewing = Renewing { profile, current: (found, SystemTime::UNIX_EPOCH).into() };
            Ok((builder.with_credentials(Arc::new(renewing)), true))
        }
        // With a cause, it is about a profile that was asked for and is missing or wrong.
        Err(error @ CredentialsError::CredentialsNotLoaded(_)) if error.source().is_none() => {
            Ok((builder, false))
        }
        Err(error) => Err(failure(&error)),
    }
}

/// The profile's `endpoint_url`: the one for S3, or else the one for all services.
async fn endpoint(region: Option<Region>) -> Result<Option<String>> {
    let shared = aws_config::defaults(BehaviorVersion::latest()).region(region);
    let shared = shared.no_credentials().load().await;
    let key = ServiceConfigKey::builder().service_id("S3").env("AWS_ENDPOINT_URL");
    let key = key.profile("endpoint_url").build().map_err(Error::internal)?;
    let own = shared.service_config().and_then(|config| config.load_config(key));
    Ok(own.or_else(|| shared.endpoint_url().map(String::from)))
}

fn failure(error: &CredentialsError) -> Error {
    Error::denied(format!(
        "the AWS profile gives no credentials ({}); mend it, or set AWS_SKIP_SIGNATURE=true for a public bucket",
        root_cause(error)
    ))
}

/// Credentials that are fetched again when they near their end, since a job can run for days.
#[derive(Debug)]
struct Renewing {
    profile: ProfileFileCredentialsProvider,
    /// The credentials, and when their renewal was last tried.
    current: Mutex<(Credentials, SystemTime)>,
}

#[async_trait]
impl CredentialProvider for Renewing {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let (current, tried) = &mut *self.current.lock().await;
        let now = SystemTime::now();
        let is_due = |&end: &SystemTime| end <= now || (end < now + MARGIN && *tried + PAUSE < now);
        if let Some(end) = current.expiry().filter(is_due) {
            *tried = now;
            match self.profile.provide_credentials().await {
                Ok(renewed) => *current = renewed,
                Err(_) if end > now => {}
                Err(error) => {
                    let source = failure(&error).into();
                    return Err(object_store::Error::Generic { store: "S3", source });
                }
            }
        }
        Ok(Arc::new(AwsCredential {
            key_id: current.access_key_id().into(),
            secret_key: current.secret_access_key().into(),
            token: current.session_token().map(String::from),
        }))
    }
}
