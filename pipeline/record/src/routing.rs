//! Sends records to shards by the hash of a field, so that one key stays in one shard, in order.

use crate::builder::BatchBuilder;
use crate::codec::{BatchError, StoredBatch};
use crate::ids::{HashKey, HashRange};
use crate::lookup::{find_named, find_nested};
use crate::model::{NO_TIME, Origin, reserved};
use crate::time::Timestamp;

/// A record goes to the range that holds the hash of its key. A missing key hashes as empty.
#[derive(Clone, Debug)]
pub struct Routing {
    /// A field, a dotted path into one, or `__topic__`, `__source__` or `__tag__:NAME`.
    pub key_field: String,
    /// The shards' ranges, which cover the key space. Any order works; ascending is fastest.
    pub ranges: Vec<HashRange>,
}

impl Routing {
    /// The index in `ranges` for a record, given what [`find_named`] finds for `key_field`.
    pub fn range_of(&self, value: Option<&[u8]>, origin: &Origin) -> usize {
        let metadata = || match self.key_field.as_str() {
            reserved::TOPIC => Some(origin.topic.as_str()),
            reserved::SOURCE => Some(origin.source.as_str()),
            other => origin.tag(other.strip_prefix(reserved::TAG_PREFIX)?),
        };
        let key = HashKey::of(value.unwrap_or_else(|| metadata().unwrap_or("").as_bytes()));
        let if_ascending = self.ranges.partition_point(|range| range.begin <= key).wrapping_sub(1);
        if self.ranges.get(if_ascending).is_some_and(|range| range.contains(key)) {
            return if_ascending;
        }
        self.ranges.iter().position(|range| range.contains(key)).unwrap_or(0)
    }

    /// Divides a batch, keeping its order. Each part comes with its index in `ranges`, and with
    /// the batch's default time for the records that have none of their own.
    pub fn split(&self, batch: &StoredBatch) -> Result<Vec<(usize, StoredBatch)>, BatchError> {
        let no_time = Timestamp::from_nanos(NO_TIME);
        let records = StoredBatch { default_time: Some(no_time), ..batch.clone() }.decode()?;
        let mut parts = Vec::new();
        parts.resize_with(self.ranges.len().max(1), BatchBuilder::default);
        records.for_each_record(|record| {
            let get = |name: &str| find_named(record.fields(), name);
            let key = get(&self.key_field).map(|value| value.bytes.into());
            let key = key.or_else(|| find_nested(&self.key_field, get));
            let time = Some(record.time).filter(|&time| time != no_time);
            parts[self.range_of(key.as_deref(), record.origin)].push(
                time,
                record.origin,
                record.fields(),
            );
        });
        let finished = parts.iter_mut().enumerate().filter_map(|(index, part)| {
            Some((index, StoredBatch { default_time: batch.default_time, ..part.finish()? }))
        });
        Ok(finished.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Value;

    #[test]
    fn a_split_keeps_order_and_leaves_missing_times_missing() {
        let mut builder = BatchBuilder::default();
        for n in 0..100 {
            let (key, number) = ((n % 10).to_string(), n.to_string());
            let fields = [("n", Value::text(&number)), ("key", Value::text(&key))];
            let time = (n % 3 > 0).then(|| Timestamp::from_nanos(n));
            builder.push(time, &Origin::default(), fields.into_iter().take(1 + (n < 90) as usize));
        }
        let default_time = Some(Timestamp::from_nanos(-5));
        let batch = StoredBatch { default_time, ..builder.finish().unwrap() };
        let mut ranges = HashRange::evenly(5);
        ranges.swap(0, 3);
        let routing = Routing { key_field: "Key".into(), ranges };

        let mut all = Vec::new();
        for (index, part) in routing.split(&batch).unwrap() {
            assert_eq!(part.default_time, default_time);
            let later = StoredBatch { default_time: Some(Timestamp::from_nanos(-9)), ..part };
            let mut numbers = Vec::new();
            later.decode().unwrap().for_each_record(|record| {
                let n: i64 =
                    str::from_utf8(record.get("n").unwrap().bytes).unwrap().parse().unwrap();
                let key = record.get("key").map_or(&[][..], |value| value.bytes);
                assert!(routing.ranges[index].contains(HashKey::of(key)));
                assert_eq!(record.time.nanos(), if n % 3 > 0 { n } else { -9 });
                numbers.push(n);
            });
            assert!(numbers.is_sorted());
            all.extend(numbers);
        }
        all.sort_unstable();
        assert_eq!(all, (0..100).collect::<Vec<_>>());
    }

    #[test]
    fn metadata_can_be_the_key() {
        let origin = Origin { tags: vec![("host".into(), "a".into())], ..Origin::default() };
        let routing = Routing { key_field: "__tag__:host".into(), ranges: HashRange::evenly(256) };
        assert_eq!(routing.range_of(None, &origin), 0x0c);
        assert_eq!(routing.range_of(None, &Origin::default()), 0xd4);
    }
}
