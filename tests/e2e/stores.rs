//! Roles, TLS, encryption and Object Lock. Each test is the function of that name in
//! `stores/MODULE.py`.

use crate::server::checks;

checks! { with_minio:
    a_job_assumes_a_role_with_keys_from_any_source,
    a_job_its_home_and_its_input_outlive_their_first_keys,
    a_refusal_names_the_role,
    an_export_writes_as_its_role_and_may_name_no_other,
    tls_needs_the_private_ca,
    objects_are_encrypted_and_locked,
    an_endpoint_may_name_its_bucket,
}

checks! { with_alibaba_sts:
    our_requests_are_the_official_sdks,
    a_refusal_names_the_role_and_no_secret,
}
