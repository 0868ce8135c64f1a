//! Finds the programs that `scripts/tools` provides.

use std::env;
use std::path::PathBuf;

/// The path of `etcd`, `etcd-3.4`, `kubectl`, `promtool` or another of the provided programs.
pub fn tool(name: &str) -> PathBuf {
    let path = folder().join("bin").join(name);
    assert!(
        path.exists(),
        "{} is missing: run `scripts/tools {name}`, or `make test`, which fetches everything",
        path.display()
    );
    path
}

/// Must agree with `scripts/tools`.
fn folder() -> PathBuf {
    let setting = |name| {
        env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    setting("WATCHCACHE_TOOLS")
        .or_else(|| Some(setting("XDG_CACHE_HOME")?.join("watchcache")))
        .or_else(|| Some(setting("HOME")?.join(".cache/watchcache")))
        .expect("HOME is not set: name the folder of tools in WATCHCACHE_TOOLS")
}
