//! The Kafka source, against librdkafka's mock cluster and confluent-kafka's producer. Each test is
//! the function of that name in `kafka/MODULE.py`.

#[cfg(feature = "kafka")]
mod built {
    use crate::server::checks;

    checks! { kafka_delivery:
        every_codec_reaches_parquet_once_through_kills_and_broker_faults,
        a_second_process_that_was_frozen_adds_nothing,
        a_cluster_shares_the_partitions_and_hides_no_failure,
        a_drain_stops_at_the_offsets_that_were_last_when_it_began,
        aborted_messages_are_left_out_and_markers_are_no_lag,
        a_broker_that_is_down_is_lag_and_the_others_are_read,
        a_job_starts_where_it_is_told,
        markers_wait_for_the_topic,
    }

    checks! { kafka_gaps:
        deleted_offsets_hold_their_partition_until_they_are_skipped,
        a_topic_that_is_recreated_under_a_running_job_holds_it,
        a_recreated_topic_is_known_by_its_id_or_else_by_its_messages,
        the_wrong_cluster_holds_a_job_only_until_that_is_fixed,
    }

    checks! { kafka_settings:
        every_message_is_kept_with_its_time_key_and_headers,
        a_header_whose_name_is_not_text_stops_nothing,
        values_go_through_the_input_formats,
        a_key_field_chooses_the_shard,
        new_topics_and_partitions_are_noticed,
        tls_and_sasl_work_and_the_password_is_never_stored_or_shown,
        settings_that_cannot_work_are_refused,
    }
}

#[cfg(not(feature = "kafka"))]
crate::server::checks! { kafka_settings: a_build_without_kafka_says_how_to_get_it }
