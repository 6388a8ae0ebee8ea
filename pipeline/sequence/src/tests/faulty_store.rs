//! An object store in memory that records its requests and can misbehave.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::stream::BoxStream;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

type Hook = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct FaultyStore {
    pub inner: Arc<InMemory>,
    pub ignores_if_none_match: AtomicBool,
    pub ignores_if_match: AtomicBool,
    /// Sends each conditional put twice, as a client does whose first reply was lost.
    pub loses_replies: AtomicBool,
    /// What happens elsewhere while the next conditional put is on its way.
    pub before_put: Mutex<Option<Hook>>,
    /// What happens elsewhere while its reply is on the way.
    pub after_put: Mutex<Option<Hook>>,
    requests: Mutex<Vec<String>>,
}

impl FaultyStore {
    /// The requests since the last call, as `VERB key`.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    fn record(&self, verb: &str, path: &Path) {
        self.requests.lock().unwrap().push(format!("{verb} {path}"));
    }
}

fn run_hook(hook: &Mutex<Option<Hook>>) {
    if let Some(hook) = hook.lock().unwrap().take() {
        std::thread::spawn(hook).join().unwrap();
    }
}

impl fmt::Debug for FaultyStore {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("faulty store")
    }
}

impl fmt::Display for FaultyStore {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

#[async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(&self, path: &Path, bytes: PutPayload, put: PutOptions) -> Result<PutResult> {
        self.record("PUT", path);
        let unconditional = match put.mode {
            PutMode::Overwrite => true,
            PutMode::Create => self.ignores_if_none_match.load(SeqCst),
            PutMode::Update(_) => self.ignores_if_match.load(SeqCst),
        };
        if unconditional {
            return self.inner.put_opts(path, bytes, PutOptions::default()).await;
        }
        run_hook(&self.before_put);
        let reply = self.inner.put_opts(path, bytes.clone(), put.clone()).await;
        run_hook(&self.after_put);
        match self.loses_replies.load(SeqCst) {
            true => self.inner.put_opts(path, bytes, put).await,
            false => reply,
        }
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.record("MULTIPART", path);
        self.inner.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.record(if options.head { "HEAD" } else { "GET" }, path);
        self.inner.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.record("DELETE", &Path::default());
        self.inner.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.record("LIST", &prefix.cloned().unwrap_or_default());
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.record("LIST", &prefix.cloned().unwrap_or_default());
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.record("COPY", to);
        self.inner.copy_opts(from, to, options).await
    }
}
