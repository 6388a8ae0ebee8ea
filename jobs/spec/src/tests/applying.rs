use std::sync::{Arc, Barrier};
use std::time::Duration;

use crate::Inferred;
use logferry_encode::{ColumnSpec, ColumnType};
use logferry_home::{Name, TargetShard};
use logferry_record::{BatchBuilder, Origin, ShardId, Value};

use super::*;
use crate::{apply, dry_run, parse_moment};

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

impl Folder {
    #[track_caller]
    fn assert_refuses(&self, text: &str, key: &str, reason: &str) {
        let before = self.home().catalog();
        let dry = dry_run(&self.home(), &self.load(text).unwrap()).expect_err(text);
        let error = self.apply(text).expect_err(text);
        assert!(error.is_usage());
        assert_eq!(error.setting().unwrap().key, key, "{error}");
        assert_has(&error, reason);
        assert_has(&error, "job.toml:");
        assert_eq!(dry.to_string(), error.to_string());
        let after = self.home().catalog();
        assert_eq!((&after.jobs, &after.logstores), (&before.jobs, &before.logstores));
    }

    #[track_caller]
    fn warnings(&self, text: &str) -> String {
        self.apply(text).unwrap().warnings.join("\n")
    }
}

#[test]
fn new_jobs_get_their_logstores_and_a_second_run_changes_nothing() {
    let folder = Folder::new();
    let text = format!(
        "{SHIP}start_at = 2026-03-01\nend_at = 2126-04-01\n{INGEST}{ETL}function.command = ['cat']\n\
         parameter.long = 0.30000000000000004441\nparameter.tiny = 2.2250738585072011e-308\n\
         log_logstore = 'log'\n[[logstore]]\nname = 'web'\nshards = 3\nttl = '30d'"
    );
    assert_eq!(dry_run(&folder.home(), &folder.load(&text).unwrap()).unwrap().jobs.len(), 3);
    assert!(!folder.root.join("home").exists());

    let first = folder.apply(&text).unwrap();
    let catalog = folder.home().catalog();
    let [raw, web, log] = ["raw", "web", "log"].map(|it| catalog.logstore(&name(it)).unwrap());
    assert_eq!((raw.shards.len(), web.shards.len()), (2, 3));
    assert_eq!((raw.ttl, web.ttl), (None, Some(Duration::from_secs(30 * 86_400))));
    let [archive, files, clean] = &first.jobs[..] else { panic!("{first:?}") };
    assert_eq!((archive.source, archive.start.len()), (Some(web.id), 3));
    assert_eq!(archive.start_time, parse_moment("2026-03-01").ok());
    assert_eq!(archive.end_time, parse_moment("2126-04-01").ok());
    assert_eq!(archive.file.as_deref(), folder.root.join("job.toml").to_str());
    assert_eq!((files.source, &files.outputs), (None, &vec![raw.id]));
    assert_eq!((clean.source, &clean.outputs), (Some(raw.id), &vec![web.id, log.id]));

    let second = folder.apply(&text).unwrap();
    assert_eq!(folder.home().catalog().jobs, catalog.jobs);
    assert_eq!((first.warnings, second.warnings), (vec![], vec![]));
}

#[test]
fn processes_that_apply_at_once_agree() {
    let folder = Folder::new();
    let definitions = folder.load(&format!("{INGEST}{ETL}{REPLICATE}{SHIP}")).unwrap();
    let gate = Barrier::new(6);
    let racer = || {
        let home = folder.home();
        gate.wait();
        apply(&home, &definitions).unwrap().jobs
    };
    let results = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(racer)).map(|it| it.join().unwrap())
    });
    assert!(results.iter().all(|jobs| *jobs == results[0]));
    assert!(results[0].iter().all(|job| job.specs.len() == 1));
}

#[test]
fn an_edit_adds_a_version_and_keeps_the_rest() {
    let folder = Folder::new();
    let old = folder.apply(&format!("{ETL}{REPLICATE}log_logstore = 'a'")).unwrap().jobs.remove(0);
    folder.home().edit_job(&old.name, |job| job.stopped = true).unwrap();
    let text = format!("{ETL}{REPLICATE}log_logstore = 'b'");
    let new = folder.apply(&text).unwrap().jobs.remove(0);
    assert_eq!(
        (new.id, new.created, new.stopped, &new.start),
        (old.id, old.created, true, &old.start)
    );
    assert_eq!((new.specs.len(), &new.specs[0]), (2, &old.specs[0]));
    assert_eq!(Spec::of(&new).unwrap(), folder.spec(&text));
    assert_eq!((new.outputs.len(), &new.outputs[..2]), (3, &old.outputs[..]));
}

#[test]
fn what_a_job_was_made_with_cannot_be_edited() {
    let folder = Folder::new();
    folder.apply(&format!("{INGEST}{ETL}{REPLICATE}{SHIP}")).unwrap();
    folder.assert_refuses(&SHIP.replace("archive", "files"), "name", "[[ingest]]");
    folder.assert_refuses(&SHIP.replace("web", "new"), "logstore", "logstore = \"web\"");
    folder.assert_refuses(&INGEST.replace("raw", "new"), "logstore", "logferry job delete files");
    folder.assert_refuses(&format!("{SHIP}start_at = 'end'"), "start_at", "\"begin\"");
    folder.assert_refuses(&(ETL.replace("web", "new") + REPLICATE), "target", "\"web\"");
    let late = SHIP.replace("archive", "late") + "start_at = 'end'\nend_at = 2001-01-01";
    folder.assert_refuses(&late, "end_at", "has passed");
}

#[test]
fn files_in_one_place_stay_readable_together() {
    let folder = Folder::new();
    let job = |prefix, kind| {
        format!(
            "{SHIP}format = 'orc'\nprefix = '{prefix}'\ncolumns = [{{ name = 'a', type = '{kind}' }}]"
        )
    };
    folder.apply(&job("v1", "int32")).unwrap();
    folder.assert_refuses(&job("v1/", "string"), "columns", "new prefix");
    folder.assert_refuses(&job("", "string").replace("'out'", "'out/v1'"), "columns", "new prefix");
    assert_has(folder.warnings(&job("v2", "string")), "those so far stay in");
    folder.assert_refuses(&job("v1", "string"), "columns", "int32");

    let unlisted = format!("{SHIP}format = 'orc'\nprefix = 'v2'");
    assert_has(folder.warnings(&unlisted), "keeps the columns");
    let again = folder.apply(&unlisted).unwrap();
    assert_eq!((again.jobs[0].specs.len(), again.warnings.len()), (3, 0));
    let columns = ship(Spec::of(&again.jobs[0]).unwrap()).full_encoding().file_columns();
    assert_eq!(columns, ["a", "_rest"].map(|name| ColumnSpec::new(name, ColumnType::String)));
}

#[test]
fn inferred_columns_outlive_edits_and_can_be_pasted_in() {
    let folder = Folder::new();
    let text = format!("{SHIP}format = 'csv'\n");
    folder.apply(&text).unwrap();
    let inferred = Inferred {
        columns: vec![ColumnSpec::new("n", ColumnType::Int64)],
        rest: Some("_rest".into()),
    };
    let stored = ShipSpec { inferred: Some(inferred.clone()), ..ship(folder.spec(&text)) };
    let stored = Arc::new(Spec::Ship(stored.into()).stored().unwrap());
    folder.home().edit_job(&name("archive"), |job| job.specs.push(stored.clone())).unwrap();

    let state = |text: &str| {
        let job = folder.apply(text).unwrap().jobs.remove(0);
        (job.specs.len(), ship(Spec::of(&job).unwrap()).inferred)
    };
    assert_eq!(state(&text), (2, Some(inferred.clone())));
    assert_eq!(state(&format!("{text}size = '1MiB'")), (3, Some(inferred.clone())));
    folder.assert_refuses(&format!("{text}rest = 'other'"), "rest", "_rest");
    folder.assert_refuses(&format!("{text}columns = ['n']\nrest = '_rest'"), "columns", "int64");
    assert_eq!(state(&format!("{text}prefix = 'v2'")), (4, Some(inferred.clone())));
    assert_eq!(state(&format!("{text}prefix = 'v3'\npartition = 'n={{n}}/part'")), (5, None));
    assert_eq!(state(&format!("{text}{inferred}")), (6, None));
}

#[test]
fn loops_are_refused_wherever_their_jobs_are() {
    let folder = Folder::new();
    let job = |from: &str, more: &str| {
        format!("[[etl]]\nname = 'of-{from}'\nlogstore = '{from}'\n{REPLICATE}{more}\n")
    };
    folder.assert_refuses(&job("a", "target = 'a'"), "target", "a → job of-a → a");
    folder.apply(&(job("a", "target = 'b'") + &job("b", "log_logstore = 'c'"))).unwrap();
    let whole = "c → job of-c → a → job of-a → b → job of-b → c";
    folder.assert_refuses(&job("c", "target = 'a'"), "target", whole);
    folder.assert_refuses(&job("c", "log_logstore = 'b'"), "log_logstore", "loop");
    folder.assert_refuses(
        &job("c", "on_failure = 'dead_letter'\ndead_letter = 'a'"),
        "dead_letter",
        whole,
    );
    folder.apply(&(job("c", "target = 'a'") + &job("b", "log_logstore = 'd'"))).unwrap();
}

#[test]
fn markers_need_a_prefix_to_themselves() {
    let folder = Folder::new();
    let marked = format!("{SHIP}markers = true\npartition_time = 'event'\n");
    let other = SHIP.replace("archive", "other").replace("web", "api");
    folder.assert_refuses(&format!("{marked}{other}"), "markers", "job other");
    folder.apply(&marked).unwrap();
    folder.assert_refuses(&other, "prefix", "job archive");
    folder.apply(&format!("{other}prefix = 'api'")).unwrap();
}

#[test]
fn work_done_twice_gets_one_warning() {
    let folder = Folder::new();
    let jobs = format!("{INGEST}{ETL}{REPLICATE}{SHIP}");
    let twins = jobs.replace("name = '", "name = 'second-").replace("logs/", "./logs/");
    let warnings = folder.apply(&format!("{jobs}{twins}")).unwrap().warnings;
    assert_eq!(warnings.len(), 3, "{warnings:?}");
    assert_has(&warnings[0], "job second-files: it reads ./logs/*.log into raw, as job files does");
    assert_has(&warnings[1], "as job clean does");
    assert_has(&warnings[2], "as job archive does");
    assert_eq!(folder.warnings(&format!("{jobs}{twins}")), "");

    let home = folder.home();
    home.catalog().jobs.keys().for_each(|job| home.delete_job(job).unwrap());
    assert_eq!(folder.warnings(&jobs).matches("as the deleted job").count(), 3);
    assert_has(folder.warnings(&format!("{SHIP}partition = '%Y%m%d/'")), "Hive");
}

#[test]
fn a_logstore_takes_a_new_ttl_but_not_new_shards() {
    let folder = Folder::new();
    let table = |more| format!("[[logstore]]\nname = 'web'\n{more}");
    let web = || folder.home().catalog().logstore(&name("web")).unwrap().clone();
    folder.apply(&table("shards = 1")).unwrap();
    assert_has(folder.warnings(&table("shards = 4\nttl = '1h'")), "logferry logstore split");
    folder.apply(SHIP).unwrap();
    assert_eq!((web().shards.len(), web().ttl), (1, Some(Duration::from_secs(3600))));
    folder.home().split_shard(&name("web"), ShardId(0), &[]).unwrap();
    assert_eq!(folder.warnings(&table("shards = 1\nttl = '1h'")), "");
    assert_has(folder.warnings(&table("")), "nothing expires now");
    assert_eq!(web().ttl, None);
}

#[test]
fn max_size_needs_a_ttl_and_follows_the_file() {
    let folder = Folder::new();
    let table = "[[logstore]]\nname = 'web'\nttl = '1d'\n";
    let stored = |text: &str| {
        folder.apply(text).unwrap();
        folder.home().catalog().logstore(&name("web")).unwrap().max_size
    };
    assert_eq!(stored(&format!("{table}max_size = '50GiB'")), Some(50 << 30));
    assert_eq!(stored(&format!("{table}max_size = '2MiB'")), Some(2 << 20));
    assert_eq!(stored(table), None);
    let error = folder.load("[[logstore]]\nname = 'web'\nmax_size = '1GiB'").unwrap_err();
    assert_eq!((error.line, &*error.key), (Some(3), "max_size"));
    assert_has(error, "add a ttl");
}

#[test]
fn a_dead_letter_logstore_without_a_ttl_gets_a_warning_on_every_run() {
    let folder = Folder::new();
    let job = format!("{ETL}{REPLICATE}on_failure = 'dead_letter'\ndead_letter = 'bad'\n");
    for _ in 0..2 {
        assert_has(folder.warnings(&job), "logstore bad has no ttl");
    }
    assert_eq!(folder.warnings(&format!("{job}[[logstore]]\nname = 'bad'\nttl = '7d'")), "");
    assert_eq!(folder.warnings(&job), "");
}

#[test]
fn an_end_before_all_data_gets_a_warning() {
    let folder = Folder::new();
    let job =
        |name, end| SHIP.replace("archive", name) + &format!("prefix = '{name}'\nend_at = '{end}'");
    let warning = "has no record received before end_at";
    assert_has(folder.warnings(&job("empty", "2001-01-01")), warning);

    let home = folder.home();
    let mut builder = BatchBuilder::default();
    builder.push(None, &Origin::default(), [] as [(&str, Value<'_>); 0]);
    let web = home.catalog().logstore(&name("web")).unwrap().clone();
    let (target, batches) =
        (TargetShard::at(&web, &web.shards[1], None), Vec::from_iter(builder.finish()));
    home.append(&target, batches.into(), None, parse_moment("2002-01-01").ok()).unwrap();
    assert_has(folder.warnings(&job("early", "2002-01-01")), warning);
    assert_eq!(folder.warnings(&job("late", "2002-01-02")), "");
}

#[test]
fn names_that_are_probably_mistakes_get_a_warning() {
    let folder = Folder::new();
    let jobs = format!("{}{SHIP}", INGEST.replace("'raw'", "'WEB'"));
    for _ in 0..2 {
        assert_has(folder.warnings(&jobs), "archive: its logstore web is not the logstore WEB");
    }
    let warnings = |bucket| folder.load(&SHIP.replace("'out'", bucket)).unwrap().warnings;
    for bucket in ["'out-{method}'", "'out/%Y'"] {
        assert_has(&warnings(bucket)[0], "put them in `partition`");
    }
    assert!(warnings("'out'").is_empty());
}
