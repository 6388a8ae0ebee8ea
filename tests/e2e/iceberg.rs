//! Iceberg tables, read by pyiceberg, DuckDB and chdb. Each test is the function of that name in
//! `iceberg/MODULE.py`.

use crate::server::checks;

checks! { in_a_directory:
    three_readers_get_the_same_rows_as_columns_are_added,
    bounds_skip_files_and_never_a_match,
    a_kill_or_a_stall_at_any_step_commits_each_row_once,
    the_table_maintains_itself,
    snapshots_keep_to_the_interval_and_say_what_is_complete,
    a_polling_reader_sees_each_kept_row_once,
    an_erase_leaves_nothing_once_its_snapshots_expire,
    verify_finds_and_repairs_wrong_metadata,
    a_restored_home_holds_until_it_adopts,
    a_new_job_never_takes_over_a_table,
    settings_and_edits_that_would_break_the_table_are_refused,
}

checks! { through_a_catalog:
    seaweedfs_serves_the_table,
    a_lost_reply_is_settled_whatever_a_rival_does_next,
    a_catalog_that_is_down_is_lag,
    a_rollback_or_a_drop_holds_the_job_until_a_repair,
    another_engines_files_are_never_doubled_deleted_or_passed_over,
    the_api_offers_a_table_but_no_catalog,
}
