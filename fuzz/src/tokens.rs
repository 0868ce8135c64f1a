//! A continue token reads back as it was written, and never leads out of the listed prefix.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::api::token::Token;
use crate::is_sound;

pub fn holds(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    // The input in three roles, since a fuzzer does not find its way through base64.
    let issued = Token {
        revision: Some(7),
        start: format!("{text}\0"),
    };
    for token in [&*text, &URL_SAFE_NO_PAD.encode(input), &issued.encode()] {
        match Token::decode(token) {
            Ok(token) => accepted(&token),
            Err(refusal) => is_sound(&refusal),
        }
    }
    if is_clean(&issued.start) {
        assert_eq!(Token::decode(&issued.encode()), Ok(issued));
    }
}

fn accepted(token: &Token) {
    assert!(token.revision.is_none_or(|revision| revision > 0));
    assert!(
        token.start.is_empty() || is_clean(&token.start),
        "{token:?}"
    );
    assert_eq!(Token::decode(&token.encode()).as_ref(), Ok(token));
}

fn is_clean(key: &str) -> bool {
    key.split('/').all(|part| !matches!(part, "" | "." | ".."))
}
