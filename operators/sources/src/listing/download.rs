//! Reads one version of an object, through blocking calls.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::StreamExt;
use futures::stream::BoxStream;
use logferry_bucket::BucketError;
use logferry_runtime::runtime;
use object_store::{Error, GetOptions, GetRange, ObjectMeta, ObjectStore};

#[derive(Clone)]
pub(crate) struct Object {
    pub store: Arc<dyn ObjectStore>,
    pub bucket: Arc<str>,
    pub meta: ObjectMeta,
}

impl Object {
    /// Nothing is asked of the store until the first read.
    pub fn download(&self) -> Download {
        Download { object: self.clone(), offset: 0, body: None, piece: Bytes::new() }
    }
}

/// The bytes of one version of an object. A broken connection resumes where it stopped.
pub(crate) struct Download {
    object: Object,
    /// Where the next piece starts.
    offset: u64,
    body: Option<BoxStream<'static, Result<Bytes, Error>>>,
    piece: Bytes,
}

impl Download {
    async fn next_piece(&mut self) -> Result<Bytes, Error> {
        if let Some(body) = &mut self.body
            && let Some(Ok(piece)) = body.next().await
        {
            return Ok(piece);
        }
        self.body = None;
        let Object { store, meta, .. } = &self.object;
        let options = GetOptions {
            if_match: meta.e_tag.clone(),
            range: (self.offset > 0).then_some(GetRange::Offset(self.offset)),
            ..GetOptions::default()
        };
        let mut body = store.get_opts(&meta.location, options).await?.into_stream();
        let piece = body.next().await.unwrap_or_else(|| {
            Err(Error::Precondition { path: meta.location.to_string(), source: "it shrank".into() })
        });
        self.body = Some(body);
        piece
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty() && self.offset < self.object.meta.size {
            self.piece = runtime().block_on(self.next_piece()).map_err(|error| match error {
                Error::NotFound { .. } | Error::Precondition { .. } => {
                    io::Error::new(ErrorKind::NotFound, "it has just been replaced or deleted")
                }
                other => io::Error::other(BucketError::from_store(&self.object.bucket, other)),
            })?;
            self.offset += self.piece.len() as u64;
        }
        let count = buffer.len().min(self.piece.len());
        self.piece.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}
