use std::net::IpAddr;

use serde_json::{Value, json};

use crate::tests::*;
use crate::{Program, Step};

/// Appends `value` in the MaxMind DB data format.
fn encode(value: &Value, out: &mut Vec<u8>) {
    let mut header = |kind: u8, size: usize| {
        let (short, extra) = if size < 29 { (size, None) } else { (29, Some(size - 29)) };
        out.push(if kind < 8 { kind << 5 } else { 0 } | short as u8);
        out.extend(kind.checked_sub(7).filter(|&extended| extended > 0));
        out.extend(extra.map(|extra| u8::try_from(extra).unwrap()));
    };
    match value {
        Value::String(text) => {
            header(2, text.len());
            out.extend(text.as_bytes());
        }
        Value::Number(number) if number.is_f64() => {
            header(3, 8);
            out.extend(number.as_f64().unwrap().to_be_bytes());
        }
        Value::Number(number) => {
            header(5, 2);
            out.extend(u16::try_from(number.as_u64().unwrap()).unwrap().to_be_bytes());
        }
        Value::Array(items) => {
            header(11, items.len());
            items.iter().for_each(|item| encode(item, out));
        }
        Value::Object(members) => {
            header(7, members.len());
            for (key, member) in members {
                encode(&json!(key), out);
                encode(member, out);
            }
        }
        Value::Bool(flag) => header(14, usize::from(*flag)),
        Value::Null => unreachable!("the format has no null"),
    }
}

/// A database of networks that do not overlap: a binary tree of 32-bit records, data, metadata.
fn database(ip_version: u32, networks: &[(&str, u32, Value)]) -> Vec<u8> {
    #[derive(Clone, Copy)]
    enum Link {
        Empty,
        Node(usize),
        Data(usize),
    }
    let mut nodes = vec![[Link::Empty; 2]];
    let mut data = Vec::new();
    for (address, prefix, entry) in networks {
        let (bits, spare) = match address.parse().unwrap() {
            IpAddr::V4(address) => (u128::from(address.to_bits()), 32 - prefix),
            IpAddr::V6(address) => (address.to_bits(), 128 - prefix),
        };
        let side = |bit: u32| (bits >> bit & 1) as usize;
        let mut node = 0;
        for bit in (spare + 1..if ip_version == 4 { 32 } else { 128 }).rev() {
            let next =
                if let Link::Node(next) = nodes[node][side(bit)] { next } else { nodes.len() };
            nodes.resize(nodes.len().max(next + 1), [Link::Empty; 2]);
            nodes[node][side(bit)] = Link::Node(next);
            node = next;
        }
        nodes[node][side(spare)] = Link::Data(data.len());
        encode(entry, &mut data);
    }
    let record = |link: &Link| match *link {
        Link::Empty => nodes.len(),
        Link::Node(node) => node,
        Link::Data(offset) => nodes.len() + 16 + offset,
    };
    let tree = nodes.iter().flatten().flat_map(|link| (record(link) as u32).to_be_bytes());
    let mut file: Vec<u8> = tree.chain([0; 16]).chain(data).collect();
    file.extend(b"\xab\xcd\xefMaxMind.com");
    let metadata = json!({
        "binary_format_major_version": 2, "binary_format_minor_version": 0, "build_epoch": 1,
        "database_type": "Test", "description": {}, "ip_version": ip_version,
        "languages": ["en", "zh-CN"], "node_count": nodes.len(), "record_size": 32,
    });
    encode(&metadata, &mut file);
    file
}

fn cities() -> Vec<u8> {
    let hangzhou = json!({
        "country": { "iso_code": "CN", "names": { "en": "China", "zh-CN": "中国" } },
        "subdivisions": [{ "names": { "en": "Zhejiang", "zh-CN": "浙江" } }],
        "city": { "names": { "en": "Hangzhou" } },
        "location": { "latitude": 30.25, "longitude": 120.5 },
    });
    let network =
        json!({ "autonomous_system_number": 64500, "autonomous_system_organization": "Example" });
    database(6, &[("203.0.113.0", 24, hangzhou), ("2001:db8::", 32, network)])
}

/// Compiles against a file that is named relative to the job's folder.
fn compile_with(file: &[u8], mut parameter: Value) -> Result<Program, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("geo.mmdb"), file).unwrap();
    parameter["database"] = json!("geo.mmdb");
    let steps: [Step; 1] = [template("ip_lookup", parameter)];
    Program::compile(&steps, folder.path()).map_err(|error| error.to_string())
}

fn look_up(program: &Program, client: &str) -> String {
    let line = json!({ "client": client }).to_string();
    outcome(&program.run(&batch(&[&line]))).replace(line.trim_end_matches('}'), "")
}

#[test]
fn known_addresses_gain_fields_and_others_pass() {
    let program = compile_with(&cities(), json!({})).unwrap();
    let city = r#","country_code":"CN","country":"China","province":"Zhejiang","city":"Hangzhou","latitude":30.25,"longitude":120.5}"#;
    for client in
        ["203.0.113.9", "203.0.113.255:443", "::ffff:203.0.113.0", " 203.0.113.9, 10.0.0.1"]
    {
        assert_eq!(look_up(&program, client), city, "{client}");
    }
    for client in ["2001:DB8::1", "[2001:db8::1]", "[2001:db8::1]:443"] {
        assert_eq!(look_up(&program, client), r#","asn":64500,"as_organization":"Example"}"#);
    }
    for client in ["203.0.114.0", "2001:db9::1", "example.com", "-", ""] {
        assert_eq!(look_up(&program, client), "}", "{client}");
    }
    assert_eq!(outcome(&program.run(&batch(&["{}"]))), "{}");
}

#[test]
fn the_language_and_the_fields_can_be_chosen() {
    let program = compile_with(&cities(), json!({ "language": "zh-CN" })).unwrap();
    let expected = r#","country_code":"CN","country":"中国","province":"浙江","latitude":30.25,"longitude":120.5}"#;
    assert_eq!(look_up(&program, "203.0.113.9"), expected);
    let parameter =
        json!({ "ip_field": "peer.ip", "add": { "cc": "country.iso_code", "at": "location" } });
    let input = batch(&[r#"{"cc":"old","peer":{"ip":"203.0.113.9"}}"#]);
    assert_eq!(
        outcome(&compile_with(&cities(), parameter).unwrap().run(&input)),
        r#"{"peer":{"ip":"203.0.113.9"},"cc":"CN","at":{"latitude":30.25,"longitude":120.5}}"#
    );
    assert_eq!(
        compile_with(&cities(), json!({ "language": "zh" })).unwrap_err(),
        r#"parameter.language: the database lacks it: it has ["en", "zh-CN"]"#
    );
}

#[test]
fn an_ipv4_database_knows_no_ipv6_address() {
    // 32.1.13.184 has the bits of 2001:db8.
    let file = database(4, &[("32.1.13.0", 24, json!({ "isp": "Example" }))]);
    let program = compile_with(&file, json!({})).unwrap();
    assert_eq!(look_up(&program, "32.1.13.184"), r#","isp":"Example"}"#);
    assert_eq!(look_up(&program, "2001:db8::1"), "}");
}

#[test]
fn a_damaged_database_is_refused_or_fails_the_record() {
    let error = compile_with(b"not a database", json!({})).unwrap_err();
    assert!(error.starts_with("parameter.database: it is not a readable MaxMind database: "));
    assert!(error.contains("geo.mmdb"), "{error}");
    let mut file = database(4, &[("128.0.0.0", 1, json!({ "isp": "Example" }))]);
    file[4] = 0xff;
    let program = compile_with(&file, json!({})).unwrap();
    assert_eq!(look_up(&program, "203.0.113.9"), "step 1 (ip_lookup): the database is damaged");
}
