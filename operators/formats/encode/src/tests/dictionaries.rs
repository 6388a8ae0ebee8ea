//! How records were stored, with dictionaries or without, leaves no trace in a file's rows.

use fastrand::Rng;

use super::*;

const COLUMNS: &str = "columns = ['few', 'sparse', 'changing', {name='n', type='int32'}, \
    {name='x', type='double'}, {name='t', type='timestamp'}, {name='odd', type='int64'}]";

fn line(rng: &mut Rng, row: usize) -> String {
    let few = rng.choice(["", "a", "é,\"b\"\n", &"long".repeat(30)]).unwrap().to_owned();
    // A dictionary pays in some batches and not in others.
    let changing = format!("v{}", if (row / 500).is_multiple_of(2) { row } else { row % 7 });
    let odd = if row % 2000 == 1999 { "x" } else { "7" };
    let time = format!("2026-03-01T10:00:0{}Z", rng.u8(..3));
    let (n, x) = (rng.i32(-2..3), f64::from(rng.u8(..9)) / 4.0);
    let mut line = json!({"few": few, "changing": changing, "n": n, "x": x, "t": time, "odd": odd});
    if rng.bool() {
        line["sparse"] = rng.u8(..3).to_string().into();
    }
    line.to_string()
}

#[test]
fn dictionaries_give_the_rows_that_plain_batches_do() {
    let mut rng = Rng::with_seed(9);
    let lines = Vec::from_iter((0..4000).map(|row| line(&mut rng, row)));
    let [plain, coded] = [20, 500].map(|size| Vec::from_iter(lines.chunks(size).map(batch)));
    let has_codes = |batch: &Batch| batch.columns().iter().any(|it| it.codes().is_some());
    assert!(coded.iter().all(has_codes) && !plain.iter().any(has_codes));
    for format in ["'json'", "'csv'", "'orc'", "'parquet'", "'parquet'\nparquet.delta = true"] {
        let encoding = encoding(&format!("format = {format}\n{COLUMNS}"));
        let (_, expected) = encode(&encoding, MEMORY, &plain);
        assert_eq!(expected.misfits["odd"], 2);
        for memory in [MEMORY, 1 << 19] {
            let (bytes, encoded) = encode(&encoding, memory, &coded);
            assert_eq!(encoded, expected, "{format}");
            assert_eq!(digest_read_back(&encoding, &bytes), Some(expected.digest), "{format}");
        }
    }
}
