//! The environment variables that a sandboxed command gets, besides those that every child does.

use std::ffi::OsString;

use crate::os::environment::Environment;
use crate::tool::secrets;

/// Each names files or folders, which the sandbox then shows.
pub const SEARCH_PATHS: [&str; 12] = [
    "NODE_PATH",
    "PYTHONPATH",
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "PKG_CONFIG_PATH",
    "CMAKE_PREFIX_PATH",
    "CLASSPATH",
    "LIBCLANG_PATH",
    "PERL5LIB",
];
/// Each may name a program by its path.
pub const COMPILERS: [&str; 8] = ["CC", "CXX", "FC", "AR", "LD", "CPP", "RUSTC", "PROTOC"];
/// None names a place to write to, which would be outside the sandbox. A `*` ends a prefix.
const OF_BUILDS: &str = "CFLAGS CXXFLAGS CPPFLAGS LDFLAGS FFLAGS MAKEFLAGS CMAKE_* PKG_CONFIG* OPENSSL_* NIX_* RUSTFLAGS RUSTDOCFLAGS \
     RUST_* RUSTUP_TOOLCHAIN CARGO_BUILD_JOBS CARGO_INCREMENTAL CARGO_PROFILE_* GOFLAGS GOTOOLCHAIN GOPRIVATE GOOS GOARCH CGO_* \
     NODE_ENV NODE_OPTIONS PYENV_VERSION PYTHONUTF8 PYTHONWARNINGS PYTHONDONTWRITEBYTECODE UV_PYTHON CONDA_DEFAULT_ENV \
     JAVA_OPTS JAVA_TOOL_OPTIONS MAVEN_OPTS GRADLE_OPTS RBENV_VERSION ASDF_* CUDA_VISIBLE_DEVICES LC_* LANGUAGE CI \
     SOURCE_DATE_EPOCH GIT_AUTHOR_* GIT_COMMITTER_* EMAIL";
/// Mirrors and their certificates.
const OF_DOWNLOADS: &str = "PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_TRUSTED_HOST PIP_CERT UV_INDEX_URL UV_DEFAULT_INDEX UV_NATIVE_TLS \
     NPM_CONFIG_REGISTRY npm_config_registry GOPROXY GOSUMDB CARGO_HTTP_* CARGO_NET_* REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO";

fn is_listed(name: &str, list: &str) -> bool {
    list.split(' ').any(|entry| entry.strip_suffix('*').map_or(entry == name, |prefix| name.starts_with(prefix)))
}

/// None that holds a credential is among them.
pub fn for_builds(environment: &Environment, has_network: bool) -> Vec<(&str, OsString)> {
    let is_needed = |name: &str| {
        let is_of_build = SEARCH_PATHS.contains(&name) || COMPILERS.contains(&name) || is_listed(name, OF_BUILDS);
        is_of_build || has_network && is_listed(name, OF_DOWNLOADS)
    };
    let is_harmless = |name: &str, value: &str| !secrets::is_credential_name(name) && !secrets::has_credentials(value);
    let needed = environment.texts().filter(|(name, value)| is_needed(name) && is_harmless(name, value));
    needed.map(|(name, value)| (name, value.into())).collect()
}
