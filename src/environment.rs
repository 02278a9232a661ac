//! Reading environment variables. `docs/environment.md` lists them.

/// The environment variable `name`, unless it is empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether the `value` of a setting turns it on.
pub fn is_yes(value: &str) -> bool {
    ["1", "on", "yes", "true"].iter().any(|yes| value.eq_ignore_ascii_case(yes))
}

/// Whether the environment variable `name` is turned on.
pub fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| is_yes(&value))
}
