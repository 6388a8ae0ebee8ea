//! `logferry serve` and `key`, against the real clients from PyPI and npm. Each test is the function of
//! that name in `server/MODULE.py`.

use crate::support::{Running, Sandbox};

pub fn check(module: &str, function: &str) {
    let sandbox = Sandbox::new().with_env([
        ("LOGFERRY_TEST_BINARY", env!("CARGO_BIN_EXE_logferry")),
        (
            "LOGFERRY_TEST_PROGRAMS",
            &std::env::var("LOGFERRY_TEST_PROGRAMS").expect("run tests/run"),
        ),
        ("LOGFERRY_TEST_S3", &std::env::var("LOGFERRY_TEST_S3").expect("run tests/run")),
        ("PYTHONDONTWRITEBYTECODE", "1"),
    ]);
    let python = std::env::var_os("LOGFERRY_TEST_PYTHON").expect("run tests/run");
    let harness = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/server/harness.py");
    let mut command = sandbox.program(python);
    let folder = |name| format!("{}/tests/e2e/{name}", env!("CARGO_MANIFEST_DIR"));
    command.env(
        "PYTHONPATH",
        ["iceberg", "rewrites", "unattended", "stores", "kafka", "../tools"].map(folder).join(":"),
    );
    command.args([harness, module, function]);
    Running::start(command).exits(0);
}

macro_rules! checks {
    ($module:ident: $($function:ident),+ $(,)?) => {
        mod $module {
            $(#[test]
            fn $function() {
                crate::server::check(stringify!($module), stringify!($function));
            })+
        }
    };
}

pub(crate) use checks;

checks! { sdk:
    projects_and_logstores_are_managed,
    writes_come_back_under_both_signatures_and_every_codec,
    cursors_count_groups_and_pulls_are_capped,
    hash_keys_follow_splits_and_merges,
    a_consumer_group_keeps_order_through_a_split,
    consumer_groups_give_the_services_errors,
}

checks! { jobs:
    an_export_is_made_edited_stopped_and_deleted_with_the_sdk,
    the_openapi_sdk_writes_and_exports,
    a_trigger_calls_a_named_function,
    a_caller_can_name_nothing_of_the_machine,
    without_jobs_it_is_the_api_alone,
    metrics_are_read_by_prometheus,
}

checks! { health:
    a_healthy_server_fires_no_alert_and_a_missing_process_does,
    a_failing_export_says_why_in_the_api,
    dead_letters_are_counted_until_they_are_replayed,
    the_hits_of_a_sandboxed_rule_are_metrics,
    an_end_before_all_the_data_is_no_success,
    a_job_that_falls_behind_says_so,
    a_clock_that_was_ahead_shows_until_it_is_reset,
    expired_records_show_until_they_are_skipped,
    a_damaged_batch_shows_until_it_is_skipped,
    a_full_logstore_refuses_requests_and_shows_it,
    a_full_disk_shows_on_the_jobs,
    an_ingest_job_shows_missing_unread_and_unparsed_input,
}

checks! { functions:
    a_handler_runs_under_run_and_cluster,
    a_handler_runs_under_serve_from_a_file_and_from_a_trigger,
    a_handlers_key_reaches_only_its_job_and_ends_with_its_call,
    a_handler_is_refused_where_it_cannot_work,
}

checks! { agents:
    ingest_takes_each_form_and_codec,
    an_idempotency_key_holds_across_a_restart_and_a_split,
    the_opentelemetry_sdk_exports_logs,
    what_is_acknowledged_survives_a_kill,
    sigterm_lets_a_begun_request_finish,
    a_full_disk_is_answered_so_that_clients_retry,
}

checks! { bulk:
    the_python_client_writes_through_bulk,
    rsyslog_loses_nothing_while_it_is_refused,
    a_bad_item_fails_alone,
    a_fault_that_can_be_cured_stores_nothing,
    bulk_takes_each_codec_and_an_idempotency_key,
    the_calls_that_agents_start_with_are_answered,
}

checks! { loki:
    both_encodings_give_the_same_records,
    a_bad_entry_is_kept_and_counted,
    a_refusal_has_a_status_that_tells_the_agent_what_to_do,
}

checks! { bad_records:
    put_logs_repairs_a_bad_log,
    otlp_rejects_a_bad_record_alone,
    ingest_keeps_what_does_not_parse,
    a_slow_body_gets_a_status_that_its_client_retries,
    basic_authentication_is_taken,
}

checks! { clients:
    the_node_sdk_writes_searches_and_manages,
    the_javascript_exporter_loses_only_a_record_that_is_too_large,
    aliyunlog_copies_a_project,
    a_batch_group_request_is_stored,
    the_java_sdks_forms_are_taken,
    what_terraform_reads_is_answered,
    a_protective_setting_is_refused_and_not_ignored,
}

checks! { searches:
    pages_neither_miss_nor_repeat_a_record,
    replies_have_the_services_form,
    a_wrong_search_is_refused_with_the_services_code,
    a_result_that_is_cut_off_says_so,
    an_index_sets_delimiters_and_case,
}

checks! { guards:
    every_route_refuses_a_missing_wrong_expired_or_weak_key,
    a_root_key_is_made_once_and_kept_private,
    names_with_dots_and_slashes_reach_nothing,
    tls_uses_the_given_certificate,
    sizes_and_nesting_are_limited,
    slow_clients_are_cut_off,
    overload_is_answered_so_that_clients_retry,
    a_connection_past_the_limit_waits_for_a_request_to_end,
}
