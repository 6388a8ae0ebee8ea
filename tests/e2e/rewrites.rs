//! `compact` and `rewrite`. Each test is the function of that name in `rewrites/MODULE.py`.

use crate::server::checks;

checks! { same_rows:
    json_and_csv_keep_their_bytes_under_every_codec,
    parquet_and_orc_keep_their_values,
    new_columns_are_filled_from_the_rest_in_each_format,
    objects_too_large_to_read_ahead_are_merged,
    an_adopted_edit_with_other_line_ends_is_rewritten,
    the_objects_of_0_1_0_are_compacted_and_rewritten,
}

checks! { queries:
    a_query_deletes_what_it_finds_in_a_search,
    a_query_that_objects_cannot_answer_is_refused,
    a_range_chooses_partitions_by_their_local_names,
    a_wrong_command_line_changes_nothing,
}

checks! { row_functions:
    a_dry_run_shows_what_the_function_then_does,
    a_command_may_drop_and_add_rows,
    a_function_meets_each_row_once_through_kills,
    a_corrected_function_goes_on_where_it_failed,
    two_processes_apply_a_function_once,
    a_process_that_replaced_nothing_records_what_the_other_did,
    a_function_does_not_begin_once_another_process_has_applied_it,
}

checks! { erasing:
    an_erase_survives_a_kill_at_each_step,
    an_erase_says_where_the_records_remain_and_stores_no_value,
    an_unfinished_window_or_an_unread_object_is_no_success,
    an_erase_is_complete_beside_a_frozen_compaction,
    a_bucket_is_compacted_and_erased_and_its_versions_are_named,
}
