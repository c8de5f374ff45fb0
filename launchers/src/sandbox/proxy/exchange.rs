//! What the proxy changes in a request and its answer when their host has secrets bound to it.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::Response;
use hyper::body::{Bytes, Frame, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};

use super::{Body, Refused};
use crate::redact::Redactor;
use crate::sandbox::Secret;

/// Shorter base64 would turn up by chance.
const SHORTEST_ENCODED_BYTES: usize = 8;

/// Only in headers: a host keeps and shows what is in a path or a body.
pub fn fill_in(headers: &mut HeaderMap, secrets: &[&Secret]) -> Result<(), Refused> {
    let fill =
        |text: &str| secrets.iter().fold(text.to_owned(), |text, secret| text.replace(&secret.shown(), &secret.value));
    for (name, value) in headers.iter_mut() {
        let Ok(text) = value.to_str() else { continue };
        let login = text.strip_prefix("Basic ").filter(|_| name == header::AUTHORIZATION);
        let filled = match login.and_then(|login| String::from_utf8(STANDARD.decode(login).ok()?).ok()) {
            Some(login) => format!("Basic {}", STANDARD.encode(fill(&login))),
            None => fill(text),
        };
        *value = HeaderValue::try_from(filled)
            .map_err(|_| Refused::failed(format!("the secret in `{name}` has characters that no header may")))?;
    }
    // A secret could not be recognised in an answer that is compressed, or cut into ranges.
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    headers.remove(header::RANGE);
    Ok(())
}

/// The value as it shows inside base64, at each of the three offsets that it can have there.
pub fn base64_spellings(value: &str) -> Vec<String> {
    let spellings = [STANDARD_NO_PAD, URL_SAFE_NO_PAD].into_iter().flat_map(|alphabet| {
        (0..3_usize).filter_map(move |offset| {
            let encoded = alphabet.encode([&[0; 2][..offset], value.as_bytes()].concat());
            encoded.get((8 * offset).div_ceil(6)..8 * (offset + value.len()) / 6).map(str::to_owned)
        })
    });
    spellings.filter(|spelling| spelling.len() >= SHORTEST_ENCODED_BYTES).collect()
}

/// Keeps a host that echoes a request from showing the sandbox its secret.
pub fn scrub(response: Response<Incoming>, hidden: &[String]) -> Result<Response<Body>, Refused> {
    let (head, body) = response.into_parts();
    let mut encodings =
        [header::CONTENT_ENCODING, header::TRANSFER_ENCODING].into_iter().flat_map(|name| head.headers.get_all(name));
    if encodings.any(|encoding| encoding != "identity" && encoding != "chunked") {
        return Err(Refused::failed("the host sent a compressed answer, which cannot be checked for secrets"));
    }
    let mut redactor = Redactor::new(hidden);
    let mut headers = HeaderMap::new();
    for (name, value) in head.headers.iter().filter(|(name, _)| *name != header::CONTENT_LENGTH) {
        if !hidden.iter().any(|secret| name.as_str().contains(&secret.to_lowercase())) {
            headers.extend(HeaderValue::try_from(redactor.finish(value.as_bytes())).map(|value| (name.clone(), value)));
        }
    }
    let pieces = body.into_data_stream().map(Some).chain(stream::iter([None])).map(move |piece| match piece {
        Some(piece) => piece.map(|piece| redactor.push(&piece)),
        None => Ok(redactor.finish(&[])),
    });
    let frames = pieces.map(|piece| piece.map(|piece| Frame::data(Bytes::from(piece))));
    // Made anew, so that the host's reason phrase and trailers are left behind.
    let mut clean = Response::new(StreamBody::new(frames).boxed_unsync());
    (*clean.status_mut(), *clean.headers_mut()) = (head.status, headers);
    Ok(clean)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_in_base64_after_any_prefix() {
        let spellings = base64_spellings("correct-horse-battery");
        for user in ["a:", "ab:", "abc:"] {
            let encoded = STANDARD.encode(format!("{user}correct-horse-battery and more"));
            assert!(spellings.iter().any(|spelling| encoded.contains(spelling)), "{user}");
        }
        assert!(base64_spellings("").is_empty());
    }
}
