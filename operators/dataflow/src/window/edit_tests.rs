//! An edit of a job's end that arrives during or after a call whose answer depends on that end.

use std::sync::Arc;
use std::time::Duration;

use logferry_home::{Bookmark, Home, Job, Logstore};
use logferry_record::{ShardId, Timestamp};
use logferry_runtime::SystemExecutor;

use super::shard::{JobState, ShardState};
use super::storage::{Answer, Call, Reply, ShardStorage};
use super::tests::{policy, rule};
use crate::config::{JobConfig, RetryPolicy};
use crate::environment::{JobEnv, Process};
use crate::read::ShardWatcher;

struct Fixture {
    _directory: tempfile::TempDir,
    env: JobEnv,
    config: Arc<JobConfig>,
    state: ShardState,
}

impl Fixture {
    /// A job that has opened the journal of `shard`. Shard 0 has expired records, and two children.
    fn new(shard: ShardId) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let home = Home::open(directory.path().to_str().unwrap()).unwrap();
        let job = Job::new("late".parse().unwrap(), home.now());
        let logs = Logstore::new("logs".parse().unwrap(), 1, None, home.now()).unwrap();
        let name = home.create_logstore(logs).unwrap().name.clone();
        home.split_shard(&name, ShardId(0), &[]).unwrap();
        let mut source = Logstore::clone(home.refresh().unwrap().logstore(&name).unwrap());
        source.shards[0].floor.records = 1;
        let executor = Arc::new(SystemExecutor);
        let process = Arc::new(Process {
            watcher: ShardWatcher::new(&home, executor.clone()),
            home,
            executor,
            index: 0,
            workers: 1,
            memory_bytes: 1 << 20,
            compaction_turn: Arc::default(),
            drain: None,
            metrics: Default::default(),
        });
        let (id, name, permits) = (job.id, job.name.clone(), Default::default());
        let env = JobEnv { process, id, name, replay: None, permits, worker: 0, peers: 1 };
        let config = Arc::new(JobConfig {
            job: job.into(),
            source: source.into(),
            rule: rule(100, 60),
            policy: policy(RetryPolicy::Until(Duration::MAX)),
            awaits_parents: true,
            prepare: None,
            trigger_log: None,
            journal_entries: None,
            publishes: false,
        });
        let mut this = Self { _directory: directory, env, config, state: ShardState::new(shard) };
        let open = this.next_call();
        let reply = ShardStorage::new(&this.env, &this.config, shard).run(open);
        this.state.on_reply(&this.env, reply);
        this
    }

    /// The next call, once any pause before it is over.
    fn next_call(&mut self) -> Call {
        let Self { env, config, state, .. } = self;
        let job = JobState { env, config, is_draining: false, ended_early: &Default::default() };
        loop {
            let actions = state.step(&job);
            match actions.call {
                Some(Call::Append { journal, .. }) => {
                    let result = Ok(Answer::Appended(Default::default()));
                    state.on_reply(env, Reply { journal: Some(journal), result });
                }
                Some(call) => return call,
                None => std::thread::sleep(actions.wake_within.expect("it asks nothing more")),
            }
        }
    }

    fn answer_around_edit(&mut self, answer: Answer, is_edit_first: bool) {
        let old = &*self.config.job;
        let new = Job { end_time: Some(Timestamp::MAX), ..old.clone() };
        let edit = |state: &mut ShardState| state.on_update(old, &new, self.env.process.instant());
        if is_edit_first {
            edit(&mut self.state);
        }
        self.state.on_reply(&self.env, Reply { journal: None, result: Ok(answer) });
        if !is_edit_first {
            edit(&mut self.state);
        }
    }
}

#[test]
fn a_shard_asks_again_whether_expired_records_were_past_the_end() {
    for is_edit_first in [true, false] {
        let mut fixture = Fixture::new(ShardId(0));
        assert!(matches!(fixture.next_call(), Call::Resume));
        let answer = Answer::Resume { from: Bookmark::default(), has_ended: true };
        fixture.answer_around_edit(answer, is_edit_first);
        assert!(matches!(fixture.next_call(), Call::Resume), "{is_edit_first}");
    }
}

#[test]
fn a_child_asks_again_whether_its_parents_are_finished() {
    for is_edit_first in [true, false] {
        let mut fixture = Fixture::new(ShardId(1));
        assert!(matches!(fixture.next_call(), Call::CheckParents));
        fixture.answer_around_edit(Answer::ParentsFinished(true), is_edit_first);
        assert!(matches!(fixture.next_call(), Call::CheckParents), "{is_edit_first}");
    }
}
