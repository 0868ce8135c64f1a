//! Users as kube-apiserver describes them, and the headers that ask it to act as one.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

/// Kubernetes' `UserInfo`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct UserInfo {
    pub username: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

/// A part of a user, and its text.
#[derive(Debug, thiserror::Error)]
#[error("{0} {1:?} cannot be written in a header")]
pub struct Unwritable(String, String);

pub fn add(headers: &mut HeaderMap, user: &UserInfo) -> Result<(), Unwritable> {
    let mut add = |what: &str, text: &str| {
        let name = HeaderName::try_from(format!("impersonate-{what}")).ok();
        // A header loses the spaces at its ends, and so would name someone else.
        let is_exact = !text.is_empty() && text.trim() == text;
        let value = HeaderValue::try_from(text).ok().filter(|_| is_exact);
        let header = name.zip(value);
        let (name, value) = header.ok_or_else(|| Unwritable(what.into(), text.into()))?;
        headers.append(name, value);
        Ok(())
    };
    add("user", &user.username)?;
    if !user.uid.is_empty() {
        add("uid", &user.uid)?;
    }
    for group in &user.groups {
        add("group", group)?;
    }
    for (key, values) in &user.extra {
        let what = format!("extra-{}", utf8_percent_encode(key, NON_ALPHANUMERIC));
        values.iter().try_for_each(|value| add(&what, value))?;
    }
    Ok(())
}
