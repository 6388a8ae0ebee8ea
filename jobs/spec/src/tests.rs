//! Job files as people write them, through the public calls.

mod api;
mod applying;
mod previews;
mod reading;
mod refusals;

use std::fs;
use std::path::PathBuf;

use crate::{EtlSpec, ShipSpec, Spec};
use logferry_home::Home;

use crate::{Applied, ApplyError, Definitions, FileError};

const SHIP: &str = "[[ship]]\nname = 'archive'\nlogstore = 'web'\nbucket = 'out'\n";
const ETL: &str = "[[etl]]\nname = 'clean'\nlogstore = 'raw'\ntarget = 'web'\n";
const INGEST: &str = "[[ingest]]\nname = 'files'\nlogstore = 'raw'\npaths = ['logs/*.log']\n";
const REPLICATE: &str = "function = { template = 'replicate' }\n";

/// A scratch folder with a job file and a home.
struct Folder {
    _guard: tempfile::TempDir,
    root: PathBuf,
}

impl Folder {
    fn new() -> Self {
        let guard = tempfile::tempdir().unwrap();
        Self { root: guard.path().canonicalize().unwrap(), _guard: guard }
    }

    fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn home(&self) -> Home {
        Home::open(self.root.join("home").to_str().unwrap()).unwrap()
    }

    fn load(&self, text: &str) -> Result<Definitions, FileError> {
        crate::load(&[self.file("job.toml", text)])
    }

    #[track_caller]
    fn spec(&self, text: &str) -> Spec {
        self.load(text).unwrap().jobs.remove(0).spec
    }

    #[track_caller]
    fn apply(&self, text: &str) -> Result<Applied, ApplyError> {
        crate::apply(&self.home(), &self.load(text).unwrap())
    }
}

fn ship(spec: Spec) -> ShipSpec {
    let Spec::Ship(spec) = spec else { panic!("{spec:?} does not ship") };
    *spec
}

fn etl(spec: Spec) -> EtlSpec {
    let Spec::Etl(spec) = spec else { panic!("{spec:?} calls no function") };
    *spec
}

#[track_caller]
fn assert_has(text: impl std::fmt::Display, part: &str) {
    assert!(text.to_string().contains(part), "{part:?} is not in: {text}");
}
