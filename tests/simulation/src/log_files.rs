//! A program that appends numbered lines to a real file, which is rotated now and then, and the
//! definition of the ingest job that follows it.

use std::cell::{Cell, OnceCell, RefCell};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use logferry_spec::Definitions;
use tempfile::TempDir;

use crate::producer::{PADDING, content};
use crate::world::World;

#[derive(Default)]
pub struct LogFiles {
    directory: OnceCell<TempDir>,
    rotations: Cell<u32>,
    /// The numbers of all the lines.
    pub numbers: RefCell<Vec<u64>>,
}

impl LogFiles {
    fn path(&self, name: &str) -> PathBuf {
        self.directory.get_or_init(|| TempDir::new().unwrap()).path().join(name)
    }

    /// Writes a job file, since the API takes no ingest jobs, and reads it.
    pub fn definitions(&self, world: &World) -> Definitions {
        let (path, process) = (self.path("jobs.toml"), world.draw(..world.features.workers_max));
        let text = format!(
            "[[ingest]]\nname = 'files'\nlogstore = 'raw'\npaths = ['app.log*']\nformat = 'json'\n\
             time_field = 'time'\nkey_field = 'key'\nprocess = {process}\n"
        );
        world.log("edit", format_args!("of files, to run in process {process}"));
        fs::write(&path, text).unwrap();
        logferry_spec::load(&[path]).unwrap()
    }

    pub fn append(&self, world: &World) {
        let numbers = world.producer.take_numbers(world.draw(1..=4));
        let time = world.true_time().seconds();
        let line = |n| {
            let (key, content) = (world.pick(&["a", "b", "c"]), content(n));
            format!(
                r#"{{"n":{n},"time":{time},"key":"{key}","content":{content:?},"padding":"{PADDING}"}}"#
            ) + "\n"
        };
        let path = self.path("app.log");
        let mut file = File::options().create(true).append(true).open(&path).unwrap();
        file.write_all(String::from_iter(numbers.clone().map(line)).as_bytes()).unwrap();
        world.log("lines appended", format_args!("{numbers:?}"));
        self.numbers.borrow_mut().extend(numbers);
        set_modified(world, &path);
    }

    pub fn rotate(&self, world: &World) {
        self.rotations.update(|rotations| rotations + 1);
        let (log, rotated) =
            (self.path("app.log"), self.path(&format!("app.log.{}", self.rotations.get())));
        if world.chance(500) {
            world.log("rotation", "by rename");
            fs::rename(&log, &rotated).unwrap();
        } else {
            world.log("rotation", "by copy and truncate");
            fs::copy(&log, &rotated).unwrap();
            set_modified(world, &rotated);
        }
        File::create(&log).unwrap();
        set_modified(world, &log);
    }
}

/// Files are read in the order of this time, so it follows the seed, and no two changes share it.
fn set_modified(world: &World, path: &Path) {
    world.count("change of a file", 1);
    let nanos = world.true_time().nanos() as u64 + world.times("change of a file");
    let file = File::options().write(true).open(path).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos)).unwrap();
}
