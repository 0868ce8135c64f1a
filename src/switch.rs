//! Kubernetes' switches in the environment, read as Go reads a boolean.

pub fn is_on(name: &str) -> Result<bool, String> {
    let value = std::env::var(name).unwrap_or_default();
    match value.to_lowercase().as_str() {
        "true" | "t" | "1" => Ok(true),
        "false" | "f" | "0" | "" => Ok(false),
        other => Err(format!("{name} is {other:?}; set it to true or false")),
    }
}
