//! No key can stop `serve`; `/readyz`; SIGHUP; `--all-jobs`. Each test is the function of that name
//! in `unattended/MODULE.py`, and uses `server/harness.py`.

use crate::server::checks;

checks! { tenants:
    a_pattern_with_ten_thousand_groups_is_refused,
    unfinished_requests_without_a_key_stay_within_the_limit,
    failed_sign_ins_are_rate_limited,
    one_key_cannot_take_the_whole_budget,
    bodies_that_grow_when_decoded_are_refused,
    logstores_shards_and_jobs_have_quotas,
    a_jobs_settings_and_a_keys_consumers_are_limited,
}

checks! { readiness:
    a_broken_home_is_not_ready_and_is_not_named,
    a_full_logstore_or_disk_is_a_503_on_every_write_route,
}

checks! { reloading:
    serve_reloads_job_files_and_certificates,
    run_adds_edits_and_drops_jobs,
    a_cluster_started_by_hand_follows_its_first_process,
    a_supervised_cluster_reloads_and_restarts_despite_a_bad_file,
    a_cluster_runs_the_jobs_made_through_the_api,
}
