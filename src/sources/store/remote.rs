//! Objects in a store, reached through `object_store` on a small runtime of its own.
//!
//! That runtime lets any thread wait for a request, and keeps transfers moving while the threads
//! of a query are busy.

use std::future::Future;
use std::io::{self, Read};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use object_store::path::Path;
use object_store::{
    GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, WriteMultipart,
};
use tokio::runtime::Runtime;
use url::Url;

use super::connect::{Connection, Service};
use super::{Depth, File, Location, Meta};
use crate::error::{Error, ErrorKind, Result};

/// How long a reply may stall. A whole transfer has no limit, because it goes at its reader's pace.
static PATIENCE: LazyLock<Duration> = LazyLock::new(|| {
    let seconds = std::env::var("EARROW_STORE_TIMEOUT").ok().and_then(|text| text.parse().ok());
    Duration::from_secs(seconds.filter(|&seconds| seconds > 0).unwrap_or(300))
});
const UPLOAD_PART: usize = 16 << 20;

static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name("earrow-io")
        .enable_all()
        .build()
});

/// Runs `request`, and blocks until it is done.
pub fn wait<T: Send + 'static>(
    request: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let (reply, result) = std::sync::mpsc::sync_channel(1);
    RUNTIME.as_ref().map_err(Error::internal)?.spawn(async move { reply.send(request.await) });
    result.recv().map_err(|_| Error::internal("a request panicked"))?
}

async fn patiently<T>(step: impl Future<Output = object_store::Result<T>>) -> Result<T> {
    let stalled =
        |_| Error::new(ErrorKind::Io, format_args!("no reply for {} s", PATIENCE.as_secs()));
    Ok(tokio::time::timeout(*PATIENCE, step).await.map_err(stalled)??)
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
        match error {
            NotFound { .. } => Self::new(ErrorKind::Missing, "no such object"),
            PermissionDenied { .. } | Unauthenticated { .. } => {
                Self::new(ErrorKind::Io, "access denied; check the credentials in the environment")
            }
            error => Self::new(ErrorKind::Io, error.to_string().split_whitespace().join(" ")),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Remote {
    connection: Arc<Connection>,
    path: Path,
}

impl Remote {
    pub fn parse(url: &str) -> Result<Self> {
        let (connection, path) = Connection::open(url)?;
        Self { connection, path: Path::default() }.join(&path)
    }

    pub fn uri(&self) -> String {
        self.connection.uri(&self.path)
    }

    pub fn join(&self, relative: &str) -> Result<Self> {
        let mut parts: Vec<&str> = Vec::new();
        for part in self.path.as_ref().split('/').chain(relative.split('/')) {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()),
                part => parts.push(part),
            }
        }
        Ok(self.at(Path::parse(parts.join("/")).map_err(Error::invalid)?))
    }

    pub fn parent(&self) -> Self {
        self.at(self.path.parent().unwrap_or_default())
    }

    pub fn name(&self) -> &str {
        self.path.filename().unwrap_or_default()
    }

    pub fn parts(&self) -> Result<(Url, Arc<dyn ObjectStore>, Path)> {
        Ok((self.connection.registry_url()?, Arc::clone(&self.connection.store), self.path.clone()))
    }

    fn at(&self, path: Path) -> Self {
        Self { connection: Arc::clone(&self.connection), path }
    }

    fn request<T: Send + 'static, F>(
        &self,
        request: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        wait(request(Arc::clone(&self.connection.store), self.path.clone()))
    }

    pub fn stat(&self) -> Result<Meta> {
        if self.path.as_ref().is_empty() {
            return Err(Error::new(ErrorKind::Missing, "not a file"));
        }
        self.request(|store, path| async move { patiently(store.head(&path)).await })
            .map(|object| meta(&object))
    }

    pub fn list(&self, depth: Depth) -> Result<Vec<File>> {
        let objects = match &self.connection.service {
            Service::Http => {
                return Err(Error::new(ErrorKind::Missing, "an HTTP folder cannot be listed"));
            }
            Service::Hub(dataset) => wait(dataset.clone().list(self.path.clone(), depth))?,
            Service::Bucket => self.request(|store, path| async move {
                if depth == Depth::Children {
                    return Ok(patiently(store.list_with_delimiter(Some(&path))).await?.objects);
                }
                let (mut pages, mut objects) = (store.list(Some(&path)), Vec::new());
                while let Some(object) = patiently(pages.try_next()).await? {
                    objects.push(object);
                }
                Ok(objects)
            })?,
        };
        let file = |object: ObjectMeta| {
            let name = object
                .location
                .prefix_match(&self.path)?
                .map(|part| part.as_ref().to_owned())
                .join("/");
            let meta = meta(&object);
            (!name.is_empty()).then(|| File {
                name,
                meta,
                location: Location::Remote(self.at(object.location)),
            })
        };
        Ok(objects.into_iter().filter_map(file).collect())
    }

    pub fn read_from(&self, offset: u64) -> Result<Box<dyn Read + Send>> {
        let get = |range: Option<GetRange>| {
            self.request(|store, path| async move {
                let reply =
                    patiently(store.get_opts(&path, GetOptions { range, ..Default::default() }))
                        .await?;
                Ok(Body { stream: Some(reply.into_stream()), chunk: Bytes::new() })
            })
        };
        match get((offset > 0).then_some(GetRange::Offset(offset))) {
            // Simple web servers know nothing of ranges.
            Err(_) if offset > 0 && matches!(self.connection.service, Service::Http) => {
                let mut body = get(None)?;
                io::copy(&mut (&mut body).take(offset), &mut io::sink())?;
                Ok(Box::new(body))
            }
            body => Ok(Box::new(body?)),
        }
    }

    pub fn create(&self, bytes: &[u8]) -> Result<bool> {
        self.check_writable()?;
        let bytes = bytes.to_vec();
        self.request(|store, path| async move {
            let put = async {
                match store.put_opts(&path, bytes.into(), PutMode::Create.into()).await {
                    Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                    put => put.map(|_| true),
                }
            };
            patiently(put).await
        })
    }

    pub fn upload(&self, mut source: impl Read) -> Result<()> {
        self.check_writable()?;
        let mut next_part = || {
            let mut part = Vec::new();
            (&mut source).take(UPLOAD_PART as u64).read_to_end(&mut part).map(|_| Bytes::from(part))
        };
        let mut part = next_part()?;
        if part.len() < UPLOAD_PART {
            return self.request(|store, path| async move {
                patiently(store.put(&path, part.into())).await.map(drop)
            });
        }
        let upload =
            self.request(|store, path| async move { patiently(store.put_multipart(&path)).await })?;
        let mut writer = WriteMultipart::new_with_chunk_size(upload, UPLOAD_PART);
        while !part.is_empty() {
            writer = wait(async move {
                patiently(writer.wait_for_capacity(4)).await?;
                writer.put(part);
                Ok(writer)
            })?;
            part = next_part()?;
        }
        wait(async move { patiently(writer.finish()).await.map(drop) })
    }

    pub fn rename(&self, target: &Self) -> Result<()> {
        let target = target.path.clone();
        self.request(|store, path| async move { patiently(store.rename(&path, &target)).await })
            // Some stores call a copy of an object that is gone a bad request.
            .map_err(|error| {
                self.stat().err().filter(|why| why.kind() == ErrorKind::Missing).unwrap_or(error)
            })
    }

    pub fn delete(&self) -> Result<()> {
        self.request(|store, path| async move { patiently(store.delete(&path)).await })
    }

    fn check_writable(&self) -> Result<()> {
        match self.connection.service {
            Service::Bucket => Ok(()),
            _ => Err(Error::invalid(
                "this store can only be read; write to a folder, S3, GCS or Azure",
            )),
        }
    }
}

fn meta(object: &ObjectMeta) -> Meta {
    // A listing and a HEAD request differ in whether they quote the tag, and in the time's precision.
    let modified = object.last_modified.timestamp();
    let tag = object
        .e_tag
        .as_ref()
        .map(|tag| twox_hash::XxHash3_64::oneshot(tag.trim_matches('"').as_bytes()));
    Meta { size: object.size, stamp: tag.unwrap_or(modified as u64), modified }
}

struct Body {
    stream: Option<BoxStream<'static, object_store::Result<Bytes>>>,
    chunk: Bytes,
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(mut stream) = self.stream.take() else { return Ok(0) };
            (self.stream, self.chunk) = wait(async move {
                let chunk = patiently(async { stream.next().await.transpose() }).await?;
                Ok(chunk.map(|chunk| (Some(stream), chunk)).unwrap_or_default())
            })?;
        }
        let len = buffer.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut buffer[..len]);
        Ok(len)
    }
}
