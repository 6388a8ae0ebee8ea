//! Limits on the VRL, templates and previews of keys other than root. Each test is the function of
//! that name in `unattended/api_functions.py`.

use crate::server::checks;

checks! { api_functions:
    vrl_that_doubles_a_string_fails_its_job_or_preview_alone,
    a_function_that_is_costly_to_compile_is_refused,
    vrl_that_loops_is_stopped_at_its_timeout,
    looping_jobs_leave_room_for_others_and_their_children_end_with_them,
    a_job_from_the_api_gives_what_it_gives_from_a_file,
}
