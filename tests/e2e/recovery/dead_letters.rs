//! Dead letters that outlive their job.

use crate::etl::etl_job;
use crate::support::*;

fn define(sandbox: &Sandbox, program: &str) {
    let settings = "on_failure = 'dead_letter'\ndead_letter = 'dead'\nstart_at = 'end'";
    sandbox.file("job.toml", etl_job(&format!("function = {{ vrl = '{program}' }}\n{settings}")));
    sandbox.ok("run job.toml --drain");
}

#[test]
fn a_job_that_is_created_again_replays_only_its_own_dead_letters() {
    let (sandbox, fails, passes) = (Sandbox::new(), "assert!(false)", ".ok = true");
    define(&sandbox, fails);
    sandbox.write("raw", records(0..5));
    sandbox.ok("run job.toml --drain");
    define(&sandbox, passes);
    sandbox.ok("replay clean");
    assert_once(numbers_of(&sandbox.read("logs")), 0..5);

    sandbox.ok("job delete clean");
    define(&sandbox, fails);
    assert_eq!(sandbox.json("status clean")["dead_letters_waiting"], 0);
    sandbox.write("raw", records(5..8));
    sandbox.ok("run job.toml --drain");
    assert_eq!(sandbox.json("status clean")["dead_letters_waiting"], 3);
    define(&sandbox, passes);
    let said = sandbox.exits(0, "replay clean");
    assert!(said.contains("--earlier"), "{said}");
    assert_once(numbers_of(&sandbox.read("logs")), 0..8);
    assert_eq!(sandbox.json("status clean")["dead_letters_waiting"], 0);

    for replayed in [5, 0] {
        assert_eq!(sandbox.json("replay clean --earlier")["jobs"][0]["records_out"], replayed);
    }
}

#[test]
fn a_drain_ends_although_a_former_dead_letter_logstore_now_feeds_the_job() {
    let sandbox = Sandbox::new();
    define(&sandbox, "assert!(false)");
    sandbox.write("raw", records(0..5));
    sandbox.ok("run job.toml --drain");
    let fixed = sandbox.text("job.toml").replace("'dead'", "'dead2'").replace("false", "true");
    let back = "[[etl]]\nname = 'back'\nlogstore = 'dead'\ntarget = 'raw'\n\
                function = { template = 'replicate' }";
    sandbox.file("job.toml", fixed + back);
    sandbox.ok("run job.toml --drain");
    assert_once(numbers_of(&sandbox.read("logs")), 0..5);
}
