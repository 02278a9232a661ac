//! Who may take part: those who have the cluster's secret.
//!
//! Each process derives the same key and certificate from it, and accepts only a peer that has that key. So
//! every connection is mutual TLS, with no certificates to hand out.

use std::sync::Arc;
use std::time::Duration;

use ballista_core::extension::EndpointOverrideFn;
use rcgen::{CertificateParams, KeyPair};
use sha2::{Digest, Sha256};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig};

use crate::error::{Error, Result};

pub const SECRET: &str = "EARROW_CLUSTER_SECRET";
/// Anyone who connects sees the certificate, and can test guesses against it at leisure.
const SHORTEST_SECRET: usize = 32;
/// The name in the certificate, whatever the host's.
const NAME: &str = "earrow";
/// What comes before the seed of an Ed25519 key in PKCS #8 (RFC 8410, section 7).
const KEY_HEADER: [u8; 16] = [48, 46, 2, 1, 0, 48, 5, 6, 3, 43, 101, 112, 4, 34, 4, 32];
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// The certificate and key derived from the cluster's secret. Without a secret, connections are plain
/// and anyone may make them.
#[derive(Clone)]
pub struct ClusterAuth(Option<(Certificate, Identity)>);

impl ClusterAuth {
    pub fn from_env() -> Result<Self> {
        let secret = std::env::var(SECRET).unwrap_or_default();
        match secret.trim() {
            "" => Ok(Self(None)),
            short if short.len() < SHORTEST_SECRET => Err(Error::invalid(format!(
                "{SECRET} must have at least {SHORTEST_SECRET} characters, such as `openssl rand -hex 32` prints"
            ))),
            secret => Self::derive(secret).map_err(Error::internal),
        }
    }

    fn derive(secret: &str) -> Result<Self, rcgen::Error> {
        let seed = Sha256::new_with_prefix("earrow cluster key\0").chain_update(secret).finalize();
        let key = KeyPair::try_from([&KEY_HEADER[..], &seed[..]].concat())?;
        let certificate = CertificateParams::new([NAME.to_owned()])?.self_signed(&key)?.pem();
        Ok(Self(Some((
            Certificate::from_pem(&certificate),
            Identity::from_pem(&certificate, key.serialize_pem()),
        ))))
    }

    pub fn has_secret(&self) -> bool {
        self.0.is_some()
    }

    pub fn secure_server(&self, server: Server) -> Result<Server, tonic::transport::Error> {
        let Some((certificate, identity)) = self.0.clone() else { return Ok(server) };
        server.tls_config(
            ServerTlsConfig::new().identity(identity).client_ca_root(certificate).timeout(TIMEOUT),
        )
    }

    /// The endpoint `plain`, with TLS if there is a secret.
    pub fn secure_endpoint(&self, plain: Endpoint) -> Result<Endpoint, tonic::transport::Error> {
        let Some((certificate, identity)) = self.0.clone() else { return Ok(plain) };
        let tls =
            ClientTlsConfig::new().domain_name(NAME).ca_certificate(certificate).identity(identity);
        let endpoint =
            Endpoint::from_shared(plain.uri().to_string().replacen("http:", "https:", 1))?;
        let endpoint =
            endpoint.connect_timeout(TIMEOUT).timeout(TIMEOUT).http2_keep_alive_interval(TIMEOUT);
        endpoint.http2_adaptive_window(true).tls_config(tls)
    }

    /// Applies [`Self::secure_endpoint`] to the connections that Ballista makes.
    pub fn for_ballista(&self) -> EndpointOverrideFn {
        let auth = self.clone();
        Arc::new(move |plain| Ok(auth.secure_endpoint(plain)?))
    }
}

impl std::fmt::Debug for ClusterAuth {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Trust").field(&self.has_secret()).finish()
    }
}
