//! Objects in a store, reached through `object_store`.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use object_store::path::Path;
use object_store::{
    GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, WriteMultipart,
};
use url::Url;

use super::connect::{Connection, Service};
use super::keyring::SIGNED_URLS;
use super::meta::{Depth, Meta};
use super::requests::wait;
use crate::error::{Error, ErrorKind, Result};
use crate::patience::{PATIENCE, stalled};
use crate::storage::names;

const UPLOAD_PART: usize = 16 << 20;
/// The largest object that S3 copies in one request.
const MAX_COPY: u64 = 5 << 30;

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
        match error {
            NotFound { .. } => Self::new(ErrorKind::Missing, "no such object"),
            PermissionDenied { .. } | Unauthenticated { .. } => Self::denied(format!(
                "access denied; check the credentials in the environment, or give a freshly signed URL, as the input or in {SIGNED_URLS}"
            )),
            // A refused listing comes as `Generic`. Its status is in a type that `object_store` does
            // not export, so this is the one place where the text has to be read.
            error => match error.to_string().split_whitespace().join(" ") {
                text if text.contains("401 Unauthorized") || text.contains("403 Forbidden") => {
                    Self::denied(format!("access denied ({text})"))
                }
                text => Self::new(ErrorKind::Io, text),
            },
        }
    }
}

/// An object or a prefix in a store.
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
        Ok(self.at(Path::parse(names::join(self.path.as_ref(), relative)).map_err(Error::invalid)?))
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
        self.request(|store, path| async move { Ok(store.head(&path).await?) })
            .map(|object| meta(&object))
    }

    /// Lists the objects below this prefix. `file` makes an item of the name below it, the object
    /// and its metadata.
    pub fn list<T>(&self, depth: Depth, file: impl Fn(String, Self, Meta) -> T) -> Result<Vec<T>> {
        Ok(self.items(self.objects(depth, usize::MAX)?, file))
    }

    /// Like [`Self::list`], for as many objects as a few requests give. Also gives whether there are more.
    pub fn sample<T>(
        &self,
        depth: Depth,
        file: impl Fn(String, Self, Meta) -> T,
    ) -> Result<(Vec<T>, bool)> {
        const PAGE: usize = 1000;
        const JUMPS: usize = 6;
        let mut objects = self.objects(depth, PAGE)?;
        let is_partial = objects.len() >= PAGE;
        // A corpus's manifests often sort after its audio, so the listing jumps past ever higher folders.
        let can_jump = is_partial
            && depth == Depth::Descendants
            && matches!(self.connection.service, Service::Bucket);
        for jump in (1..=JUMPS).filter(|_| can_jump) {
            let Some(last) = objects.last() else { break };
            let (parts, own) = (last.location.parts().collect_vec(), self.path.parts().count());
            let folder = Path::from_iter(
                parts[..parts.len().saturating_sub(jump).max(own + 1)].iter().cloned(),
            );
            // `0` is the character after the slash.
            let after = Path::parse(format!("{folder}0")).map_err(Error::invalid)?;
            let more: Vec<_> = self.request(|store, path| async move {
                Ok(store.list_with_offset(Some(&path), &after).take(PAGE).try_collect().await?)
            })?;
            let is_last = more.len() < PAGE;
            objects.extend(more);
            if is_last {
                break;
            }
        }
        Ok((self.items(objects, file), is_partial))
    }

    /// The objects below this prefix. The listing may stop once it has `enough`.
    fn objects(&self, depth: Depth, enough: usize) -> Result<Vec<ObjectMeta>> {
        match &self.connection.service {
            Service::Http => Err(Error::new(ErrorKind::Missing, "an HTTP folder cannot be listed")),
            Service::Hub(dataset) => wait(dataset.clone().list(self.path.clone(), depth, enough)),
            Service::Bucket => self.request(|store, path| async move {
                if depth == Depth::Children {
                    return Ok(store.list_with_delimiter(Some(&path)).await?.objects);
                }
                Ok(store.list(Some(&path)).take(enough).try_collect().await?)
            }),
        }
    }

    fn items<T>(&self, objects: Vec<ObjectMeta>, file: impl Fn(String, Self, Meta) -> T) -> Vec<T> {
        let item = |object: ObjectMeta| {
            let name = object
                .location
                .prefix_match(&self.path)?
                .map(|part| part.as_ref().to_owned())
                .join("/");
            let meta = meta(&object);
            (!name.is_empty()).then(|| file(name, self.at(object.location), meta))
        };
        objects.into_iter().filter_map(item).collect()
    }

    /// The bytes in `range`, which may end at `u64::MAX`, and which version of the object they are of.
    pub fn read_range(&self, range: Range<u64>) -> Result<(Box<dyn Read + Send>, Meta)> {
        let get = |range: Option<GetRange>| {
            self.request(|store, path| async move {
                let reply =
                    store.get_opts(&path, GetOptions { range, ..Default::default() }).await?;
                let version = meta(&reply.meta);
                let body = Body { stream: Some(reply.into_stream()), chunk: Bytes::new() };
                Ok((Box::new(body) as Box<dyn Read + Send>, version))
            })
        };
        if range.end < u64::MAX {
            return get(Some(GetRange::Bounded(range)));
        }
        let offset = range.start;
        match get((offset > 0).then_some(GetRange::Offset(offset))) {
            // Simple web servers know nothing of ranges.
            Err(_) if offset > 0 && matches!(self.connection.service, Service::Http) => {
                let (mut body, version) = get(None)?;
                io::copy(&mut (&mut body).take(offset), &mut io::sink())?;
                Ok((body, version))
            }
            reply => reply,
        }
    }

    pub fn create(&self, bytes: &[u8]) -> Result<bool> {
        self.check_writable()?;
        let bytes = bytes.to_vec();
        self.request(|store, path| async move {
            match store.put_opts(&path, bytes.into(), PutMode::Create.into()).await {
                Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                put => Ok(put.map(|_| true)?),
            }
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
                Ok(store.put(&path, part.into()).await.map(drop)?)
            });
        }
        let upload =
            self.request(|store, path| async move { Ok(store.put_multipart(&path).await?) })?;
        let mut writer = WriteMultipart::new_with_chunk_size(upload, UPLOAD_PART);
        while !part.is_empty() {
            writer = wait(async move {
                writer.wait_for_capacity(4).await?;
                writer.put(part);
                Ok(writer)
            })?;
            part = next_part()?;
        }
        wait(async move { Ok(writer.finish().await.map(drop)?) })
    }

    pub fn rename(&self, target: &Self) -> Result<()> {
        let to = target.path.clone();
        let moved = self.request(|store, path| async move { Ok(store.rename(&path, &to).await?) });
        moved.or_else(|error| match self.stat() {
            // An upload in parts appears whole too.
            Ok(meta) if meta.size > MAX_COPY => {
                target.upload(self.read_range(0..u64::MAX)?.0).and_then(|()| self.delete())
            }
            // Some stores call a copy of an object that is gone a bad request.
            Err(gone) if gone.kind() == ErrorKind::Missing => Err(gone),
            _ => Err(error),
        })
    }

    pub fn delete(&self) -> Result<()> {
        self.request(|store, path| async move { Ok(store.delete(&path).await?) })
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

/// The body of a reply, as a blocking reader.
struct Body {
    stream: Option<BoxStream<'static, object_store::Result<Bytes>>>,
    chunk: Bytes,
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(mut stream) = self.stream.take() else { return Ok(0) };
            (self.stream, self.chunk) = wait(async move {
                // The client would answer a stall by asking again, and so wait many times as long.
                let chunk = tokio::time::timeout(*PATIENCE, stream.next()).await;
                let chunk = chunk.map_err(|_| stalled())?.transpose()?;
                Ok(chunk.map(|chunk| (Some(stream), chunk)).unwrap_or_default())
            })?;
        }
        let len = buffer.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut buffer[..len]);
        Ok(len)
    }
}
