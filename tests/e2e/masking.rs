//! Masking from a file to a bucket: nothing planted gets through, and each rule's hits are exact.

use serde_json::{Value, json};

use crate::etl::etl_job;
use crate::ship::ship_job;
use crate::support::*;

const INGEST: &str =
    "[[ingest]]\nname = 'app'\nlogstore = 'raw'\npaths = ['*.log']\nformat = 'jsonl'\n";
const DROP_AND_HASH: &str = "function = [{ template = 'fields' }, { template = 'mask' }]\n\
                             parameter = { drop = ['pin'], hash = ['user'], hash_key = 'k', metadata = true }\n\
                             max_retries = 0\n";
const DEAD_LETTERS: &str =
    "on_failure = 'dead_letter'\ndead_letter = 'dead'\nmax_dead_letters = 1000\n";

/// The hits of each rule of the job `clean`, by the rule's field or else its name.
fn hits(sandbox: &Sandbox) -> Value {
    let status = sandbox.json("status clean");
    let rules = status["totals"]["rules"].as_array().unwrap().iter();
    let name =
        |rule: &Value| rule.get("field").unwrap_or(&rule["rule"]).as_str().unwrap().to_owned();
    rules.map(|rule| (name(rule), rule["hits"].clone())).collect()
}

#[test]
fn a_cut_line_holds_its_shard_until_the_job_deals_with_it() {
    let sandbox = Sandbox::new();
    sandbox.file(
        "a.log",
        "{\"user\":\"kim\",\"pin\":\"open1\"}\n{\"user\":\"lee\",\"pin\":\"open2\",\"\n",
    );
    sandbox.file("job.toml", etl_job(DROP_AND_HASH) + INGEST);
    let error = sandbox.exits(1, "run job.toml --drain");
    assert!(error.contains("drop cannot be applied") && !error.contains("open2"), "{error}");
    assert_eq!(sandbox.read("logs"), [] as [Value; 0]);

    sandbox.file(
        "job.toml",
        etl_job(&DROP_AND_HASH.replace("'pin'", "'pin', '__raw_log__'")) + INGEST,
    );
    sandbox.ok("run job.toml --drain");
    assert_eq!(sandbox.read("logs").len(), 2);
    assert!(!sandbox.ok("read logs").contains("open"));
    assert_eq!(hits(&sandbox)["__raw_log__"], 1);
}

/// Each secret, the rule that finds it, and a part that no masked form of it has.
const SECRETS: [(&str, &str, &str); 8] = [
    ("quincy@example.org", "email", "quincy"),
    ("zoë.quill@例え.jp", "email", "quill"),
    ("5105105105105100", "card", "510510"),
    ("6011 0009 9013 9424", "card", "9013 9424"),
    ("3714.496353.98431", "card", ".496353"),
    ("4012\u{a0}8888\u{a0}8888\u{a0}1881", "card", "\u{a0}8888"),
    ("198.51.100.177", "ip", ".177"),
    ("2001:db8:1:beef:2:3:4:f00d", "ip", ":f00d"),
];
const JOINTS: [&str; 12] =
    [" ", ", ", "=", "\"", "\n", "\t", "%20", "#012", "\\n", "\x1b[1;31m", "#033[0m", "&#10;"];

/// A secret with some bytes escaped, after a joint and before a word.
fn plant(random: &mut fastrand::Rng, secret: &str) -> String {
    let mut text = format!("then{}", random.choice(JOINTS).unwrap());
    let escapes = random.bool();
    for c in secret.chars() {
        let (code, bytes) = (u32::from(c), c.to_string().into_bytes().into_iter());
        text += &match if escapes { random.u8(..16) } else { u8::MAX } {
            0 => bytes.map(|byte| format!("%{byte:02X}")).collect(),
            1 => bytes.map(|byte| format!("%25{byte:02x}")).collect(),
            2 => bytes.map(|byte| format!("\\x{byte:02x}")).collect(),
            3 => bytes.map(|byte| format!("#{byte:03o}")).collect(),
            4 => format!("\\u{code:04x}"),
            5 => format!("&#{code};"),
            _ => c.to_string(),
        };
    }
    text + random.choice(JOINTS).unwrap() + " so"
}

/// Lines with a secret in each place that a record has, and how many each rule must find in the
/// whole ones. Every fifth line is cut between two members.
fn planted_lines(seed: u64) -> (String, Value) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut lines, mut found) = (String::new(), json!({ "email": 0, "card": 0, "ip": 0 }));
    for n in 0..200 {
        let is_cut = n % 5 == 4;
        let mut secret = || {
            let (secret, rule, _) = random.choice(SECRETS).unwrap();
            found[rule] = json!(found[rule].as_u64().unwrap() + u64::from(!is_cut));
            plant(&mut random, secret)
        };
        let record = json!({
            "n": n, "pin": "open-sesame", "user": "open-sesame", "__topic__": secret(),
            "__tag__:to": secret(), "m": secret(), "o": { "list": [secret()], secret(): 1 },
            secret(): 2, "json": json!({ "m": secret() }).to_string(), "end": 0,
        });
        let line = record.to_string();
        let ends = Vec::from_iter(line.match_indices(",\"").map(|(at, _)| at).skip(2));
        lines += &line[..if is_cut { random.choice(ends).unwrap() } else { line.len() }];
        lines += "\n";
    }
    (lines, found)
}

#[test]
fn nothing_planted_reaches_an_object_a_key_or_a_message() {
    let search_only = "function = { template = 'mask' }\n\
                       parameter = { metadata = true, patterns = ['open-\\w+'] }\n";
    // Times and ids have digits of their own.
    let own = regex::Regex::new(r"[0-9a-f]{24,}|:[0-9]{2}\.[0-9]+|[0-9]+\.[0-9]+ ?m?s\b").unwrap();
    for (seed, function, shipped) in [(1, DROP_AND_HASH, 160), (2, search_only, 200)] {
        let (sandbox, (lines, found)) = (Sandbox::new(), planted_lines(seed));
        sandbox.file("a.log", lines);
        let etl = etl_job(&format!("{function}{DEAD_LETTERS}log_logstore = 'tasks'"));
        let ship = ship_job(
            "format = 'parquet'\npartition = '{__topic__}/part'\ncolumns = ['__topic__', 'm']\nrest = 'rest'",
        );
        sandbox.file("job.toml", etl + &ship + INGEST);

        let mut seen = String::new();
        for command in [
            "run job.toml --drain",
            "status clean",
            "tasks clean",
            "logs clean",
            "read tasks",
            "read logs",
        ] {
            let output = sandbox.output(command);
            assert!(output.status.success(), "{command}: {output:?}");
            seen += &String::from_utf8_lossy(&[output.stdout, output.stderr].concat());
        }
        let rows = sandbox.duckdb("select * from 'out/**/*.parquet'");
        assert_eq!(rows.as_array().unwrap().len(), shipped);
        sandbox.file("seen", format!("{seen}{rows}{}", sandbox.files("out").join("\n")));
        // Python undoes the escapes, so a secret that is still escaped is found too.
        let decoded = sandbox.python(
            r"import re, sys, urllib.parse
text = open('seen', 'rb').read()
for _ in range(4):
    text = urllib.parse.unquote_to_bytes(text)
    text = re.sub(rb'\\+x([0-9a-f]{2})', lambda m: bytes([int(m[1], 16)]), text)
    text = re.sub(rb'\\+u([0-9a-f]{4})', lambda m: chr(int(m[1], 16)).encode(), text)
    text = re.sub(rb'&#([0-9]+);', lambda m: chr(int(m[1])).encode(), text)
    text = re.sub(rb'#([0-3][0-7]{2})', lambda m: bytes([int(m[1], 8)]), text)
sys.stdout.buffer.write(text)",
        );
        let decoded = own.replace_all(&decoded, "");
        for mark in SECRETS.map(|(.., mark)| mark).into_iter().chain(["sesame"]) {
            let line = decoded.lines().find(|line| line.contains(mark));
            assert!(line.is_none(), "seed {seed}: {mark:?} in {:.2000}", line.unwrap());
        }
        if shipped == 160 {
            let hits = hits(&sandbox);
            assert!(
                ["email", "card", "ip"].iter().all(|it| hits[it] == found[it]),
                "{hits} {found}"
            );
            assert_eq!([&hits["pin"], &hits["user"]], [160, 160]);
            assert_eq!(sandbox.read("dead").len(), 40);
        }
    }
}

#[test]
fn hits_are_exact_through_kills_and_the_search_for_failing_records() {
    let sandbox = Sandbox::new();
    let function = "function = [{ template = 'fields' }, { command = ['awk', '/:13,/ { exit 1 } 1'] }, \
                    { template = 'mask' }]\nparameter = { drop = ['key'], patterns = ['record'] }\n";
    sandbox.file("job.toml", etl_job(&format!("{function}{DEAD_LETTERS}max_retries = 0")));
    for (first, step) in
        (0..).step_by(20).zip(["after-stage:1", "after-result:1", "before-commit:1"])
    {
        sandbox.write("raw", records(first..first + 20));
        assert!(sandbox.killed_at(step, "run job.toml --drain"), "{step}");
    }
    sandbox.ok("run job.toml --drain");
    assert_eq!(sandbox.read("logs").len(), 59);
    assert_eq!(
        hits(&sandbox),
        json!({ "key": 59, "email": 0, "card": 0, "ip": 0, "pattern 1": 59 })
    );
}

#[test]
fn a_misspelt_name_is_warned_of_until_it_is_corrected() {
    let sandbox = Sandbox::new();
    sandbox.file("a.log", "{\"usr\":\"kim\",\"Pin \":1}\n");
    sandbox.file("job.toml", etl_job(DROP_AND_HASH) + INGEST);
    for command in ["check job.toml", "run job.toml --drain", "status clean", "status"] {
        let output = sandbox.output(command);
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success(), "{text}");
        assert!(text.contains(r#"step 1: drop "pin" was not applied to fields whose"#), "{text}");
        assert!(text.contains(r#"step 2: hash "user" names a field that no record"#), "{text}");
    }
    let corrected = DROP_AND_HASH.replace("'pin'", "'Pin '").replace("'user'", "'usr'");
    sandbox.file("job.toml", etl_job(&corrected) + INGEST);
    sandbox.ok("run job.toml --drain");
    assert_eq!(sandbox.json("status clean")["warnings"], json!([]));
}

#[test]
fn check_says_what_passes_unmasked_and_calls_commands_only_when_asked() {
    let sandbox = Sandbox::new();
    let whole = r#"{"__topic__":"t","m":"a@b.io","agent":"x","pin":1}"#;
    sandbox.file("a.log", format!("{whole}\n{{\"pin\":\n"));
    sandbox.file("f.sh", "touch called; echo hello >&2; test ! -e broken && sed s/agent/ua/");
    let function = "function = [{ template = 'fields' }, { command = ['sh', 'f.sh'] }, { template = 'mask' }]\n\
                    parameter = { drop = ['pin'], fields = ['m'] }";
    sandbox.file("job.toml", etl_job(function) + &ship_job("columns = ['m', 'UA']") + INGEST);
    assert!(sandbox.ok("check job.toml --offline").contains("--call-functions"));
    assert!(!sandbox.path("called").exists());

    let report = sandbox.json("check job.toml --offline --call-functions");
    let job = |name: &str| {
        report["jobs"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
    };
    let etl = job("clean");
    assert_eq!([&etl["sampled"], &etl["returned"], &etl["failed"]], [2, 1, 1]);
    assert!(
        etl["examples"][0]["after"][0].as_str().unwrap().ends_with(r#""m":"[email]","ua":"x"}"#)
    );
    let unmasked = etl["unmasked"].as_array().unwrap();
    assert!(unmasked.contains(&json!("__topic__")) && unmasked.contains(&json!("ua")), "{etl}");
    assert!(
        !unmasked.contains(&json!("m")) && etl["notes"].to_string().contains("metadata = true")
    );
    assert!(etl["notes"].to_string().contains("a record that fails holds the job"));
    assert_eq!(etl["log"], json!(["hello"]));
    assert!(job("archive")["notes"].to_string().contains(r#"a field for column \"UA\""#));
    assert!(!sandbox.path(".logferry").exists() && !sandbox.path("out").exists());

    sandbox.file("broken", "");
    assert!(sandbox.exits(1, "check job.toml --offline --call-functions").contains("status 1"));
}
