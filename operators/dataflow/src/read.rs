//! The read operator. Each shard is an input stream of batch headers, and each header is sent at
//! its receive time.
//!
//! Timely has no back-pressure, so a shard is read only against [`Credit`], one page at a time.
//! The credit also brings the shard's capability, which then follows the receive time. That lets a
//! shard be read again from an earlier place after another process has cut it differently.
//!
//! ```ignore
//! let (credit_handle, credit) = scope.feedback(NEXT_ATTEMPT);
//! let windows = scope.read_shards(env, credit).cut_windows(env, config, control, results);
//! windows.credit.connect_loop(credit_handle);
//! ```

mod watcher;

use std::collections::BTreeMap;
use std::sync::Arc;

use logferry_home::{BatchHeader, Bookmark, Gap, HomeError, Id, Page, Shard, ShardTail};
use logferry_record::{ShardId, Timestamp};
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::progress::operate::FrontierInterest;

pub use self::watcher::{ShardWatcher, Subscription};
use crate::environment::{JobEnv, Process};
use crate::mailbox::Mailbox;
use crate::time::{Capability, JobScope, JobStream, advance_received};

/// Allows one page of a shard to be read, in place of any earlier credit. With no request, it only
/// withdraws the earlier credit.
#[derive(Clone)]
pub struct Credit {
    pub(crate) shard: ShardId,
    pub(crate) request: Option<ReadRequest>,
}

#[derive(Clone)]
pub(crate) struct ReadRequest {
    /// Tells the answer from those to earlier requests.
    pub number: u64,
    pub logstore: Id,
    pub handle: Arc<Shard>,
    pub from: Bookmark,
    pub gaps: Vec<Gap>,
    /// No batch from there on was received before this.
    pub time: Timestamp,
    /// Whether the shard was last seen to end at `from`.
    pub is_caught_up: bool,
    /// Whether to answer only once the shard has grown.
    pub waits: bool,
}

/// A part of the answer to a shard's request with this number.
#[derive(Clone)]
pub struct ShardRead {
    pub(crate) shard: ShardId,
    pub(crate) request: u64,
    pub(crate) item: ReadItem,
}

#[derive(Clone)]
pub(crate) enum ReadItem {
    Header(BatchHeader),
    /// The page is complete, and the credit is used up.
    End(Result<PageEnd, HomeError>),
}

#[derive(Clone, Copy, Default)]
pub(crate) struct PageEnd {
    /// The shard as of the last entry that was read, if there was one.
    pub reached: Option<ShardTail>,
    /// The clock just before the read, if it reached the shard's end.
    pub caught_up_at: Option<Timestamp>,
}

/// Adds [`Self::read_shards`] to a scope.
pub trait ReadShards<'scope> {
    /// Reads the headers of the shards that `credit` asks for.
    fn read_shards(
        self,
        env: &JobEnv,
        credit: JobStream<'scope, Credit>,
    ) -> JobStream<'scope, ShardRead>;
}

impl<'scope> ReadShards<'scope> for JobScope<'scope> {
    fn read_shards(
        self,
        env: &JobEnv,
        credit: JobStream<'scope, Credit>,
    ) -> JobStream<'scope, ShardRead> {
        let mut builder = OperatorBuilder::new("ReadShards".to_owned(), self);
        let mut input = builder.new_input(credit, Pipeline);
        builder.set_notify_for(0, FrontierInterest::Never);
        let (mut output, stream) = builder.new_output::<Vec<ShardRead>>();
        let mailbox = Mailbox::new(&env.process, self, &builder.operator_info());
        let mut reader = Reader { process: env.process.clone(), mailbox, shards: BTreeMap::new() };
        builder.build(move |_| {
            move |_| {
                input.for_each(|time, credits| {
                    for credit in credits.drain(..) {
                        reader.grant(credit, time.retain_least(0).expect("credit has a time"));
                    }
                });
                let mut output = output.activate();
                reader.answer(|capability, mut reads| output.give(capability, &mut reads));
            }
        });
        stream
    }
}

/// A shard with credit.
struct Stream {
    request: ReadRequest,
    capability: Capability,
    /// Present while it waits for the shard to grow.
    subscription: Option<Subscription>,
}

enum Reply {
    HasGrown,
    Page(Result<(Vec<BatchHeader>, PageEnd), HomeError>),
}

struct Reader {
    process: Arc<Process>,
    mailbox: Mailbox<(ShardId, u64, Reply)>,
    shards: BTreeMap<ShardId, Stream>,
}

impl Reader {
    fn grant(&mut self, Credit { shard, request }: Credit, mut capability: Capability) {
        let Some(request) = request else { return drop(self.shards.remove(&shard)) };
        advance_received(&mut capability, request.time);
        let subscription = request.waits.then(|| {
            let (sender, number) = (self.mailbox.sender(), request.number);
            let notify = move || sender.send((shard, number, Reply::HasGrown));
            let name = (request.logstore, shard);
            self.process.watcher.subscribe(name, &request.handle, request.from, Box::new(notify))
        });
        if subscription.is_none() {
            self.start_read(shard, request.clone());
        }
        self.shards.insert(shard, Stream { request, capability, subscription });
    }

    fn start_read(&self, shard: ShardId, request: ReadRequest) {
        let clock = self.process.home.clock().clone();
        self.mailbox.spawn_blocking(move || {
            (shard, request.number, Reply::Page(read_page(&request, clock.now())))
        });
    }

    fn answer(&mut self, mut send: impl FnMut(&Capability, Vec<ShardRead>)) {
        while let Some((shard, request, reply)) = self.mailbox.receive() {
            let stream = self.shards.get_mut(&shard).filter(|it| it.request.number == request);
            let Some(stream) = stream else { continue };
            let Reply::Page(page) = reply else {
                stream.subscription = None;
                let request = stream.request.clone();
                self.start_read(shard, request);
                continue;
            };
            let read = |item| ShardRead { shard, request, item };
            let end = page.map(|(headers, end)| {
                for headers in headers.chunk_by(|a, b| a.time == b.time) {
                    advance_received(&mut stream.capability, headers[0].time);
                    let items = headers.iter().copied().map(ReadItem::Header);
                    send(&stream.capability, items.map(read).collect());
                }
                end
            });
            send(&stream.capability, vec![read(ReadItem::End(end))]);
            self.shards.remove(&shard);
        }
    }
}

fn read_page(
    request: &ReadRequest,
    now: Timestamp,
) -> Result<(Vec<BatchHeader>, PageEnd), HomeError> {
    let Page { headers, mut reached, is_last } =
        request.handle.page_across(request.from, &request.gaps)?;
    // A job that starts at its shard's end reads no entry, yet its capability needs the time.
    if reached.is_none() && !request.is_caught_up {
        reached = Some(request.handle.tail()?).filter(|tail| tail.end == request.from);
    }
    Ok((headers, PageEnd { reached, caught_up_at: is_last.then_some(now) }))
}
