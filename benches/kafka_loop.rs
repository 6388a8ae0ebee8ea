//! The baseline for the Kafka source: a bare rdkafka loop that only counts messages.
//!
//! Usage: `kafka_loop BROKERS TOPIC PARTITIONS MESSAGES`. It ends once it has seen that many.

use std::env;
use std::error::Error;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(env::args().skip(1));
    let [brokers, topic, partitions, messages] = &arguments[..] else {
        return Err("usage: kafka_loop BROKERS TOPIC PARTITIONS MESSAGES".into());
    };
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("group.id", "kafka-loop")
        .set("enable.auto.commit", "false")
        // By default the client rests for a second whenever its queue is full.
        .set("fetch.queue.backoff.ms", "10")
        .create()?;
    let mut assigned = TopicPartitionList::new();
    for partition in 0..partitions.parse()? {
        assigned.add_partition(topic, partition).set_offset(Offset::Offset(0))?;
    }
    consumer.assign(&assigned)?;
    for _ in 0..messages.parse::<u64>()? {
        consumer.poll(Duration::from_secs(30)).ok_or("the topic has too few messages")??;
    }
    Ok(())
}
