//! The pull policy that an image's name implies.

const LONGEST_PATH: usize = 255;

/// `Always` for the tag `latest`, which a name with neither a tag nor a digest has. A name that
/// is not valid has no tag.
pub fn pull_policy(image: &[u8]) -> &'static str {
    match str::from_utf8(image).is_ok_and(is_latest) {
        true => "Always",
        false => "IfNotPresent",
    }
}

fn is_latest(image: &str) -> bool {
    let name = match image.split_once('@') {
        Some((tagged, digest)) => tagged.strip_suffix(":latest").filter(|_| is_digest(digest)),
        // Any other tag leaves a colon in the name, which is then not valid.
        None => Some(image.strip_suffix(":latest").unwrap_or(image)),
    };
    // 64 hexadecimal digits are an image's identifier, never its name.
    name.is_some_and(is_name) && !is_hex(image, 64)
}

fn is_hex(text: &str, len: usize) -> bool {
    text.len() == len && text.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_digest(digest: &str) -> bool {
    [("sha256:", 64), ("sha384:", 96), ("sha512:", 128)]
        .iter()
        .any(|(prefix, len)| {
            digest
                .strip_prefix(prefix)
                .is_some_and(|hex| is_hex(hex, *len))
        })
}

fn is_name(name: &str) -> bool {
    let is_path = |path: &str| path.len() <= LONGEST_PATH && path.split('/').all(is_component);
    is_path(name)
        || name
            .split_once('/')
            .is_some_and(|(host, path)| is_host(host) && is_path(path))
}

/// Lower-case letters and digits, parted by a dot, one or two underscores, or dashes.
fn is_component(component: &str) -> bool {
    let is_letter = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator =
        |text: &str| [".", "_", "__"].contains(&text) || text.bytes().all(|c| c == b'-');
    component.starts_with(is_letter)
        && component.ends_with(is_letter)
        && component.split(is_letter).all(is_separator)
}

fn is_host(host: &str) -> bool {
    let is_port = |port: &str| !port.is_empty() && port.bytes().all(|c| c.is_ascii_digit());
    let host = host
        .rsplit_once(':')
        .filter(|(_, port)| is_port(port))
        .map_or(host, |(host, _)| host);
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label
                .bytes()
                .all(|c| c.is_ascii_alphanumeric() || c == b'-')
    };
    match host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'))
    {
        Some(address) => {
            !address.is_empty() && address.bytes().all(|c| c.is_ascii_hexdigit() || c == b':')
        }
        None => host.split('.').all(is_label),
    }
}
