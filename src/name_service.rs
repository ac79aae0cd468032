//! Keeps a static `bundle` from loading the host's name-service modules, which are built for
//! another glibc and crash it. Hosts then come from /etc/hosts and DNS, and users from /etc/passwd.

#[cfg(target_env = "gnu")]
#[expect(unsafe_code)]
pub fn use_only_built_in_sources() {
    use std::ffi::{c_char, c_int};

    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
    }

    if cfg!(target_feature = "crt-static") {
        for (database, sources) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
            // SAFETY: this is the signature in nss.h, and both are C strings.
            unsafe { __nss_configure_lookup(database.as_ptr(), sources.as_ptr()) };
        }
    }
}

#[cfg(not(target_env = "gnu"))]
pub fn use_only_built_in_sources() {}
