//! The console's files, from `console/`. A release build holds them, and a debug build reads them from there.

use axum::extract::Path;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, ETAG, IF_NONE_MATCH, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, HeaderValue};
use weir_schemas::Refusal;

use crate::reply::{self, Reply};

/// With Trusted Types and no policy to make one, the browser refuses every way of turning a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const TYPES: [(&str, &str); 4] = [
    (".html", "text/html; charset=utf-8"),
    (".js", "text/javascript; charset=utf-8"),
    (".css", "text/css; charset=utf-8"),
    (".svg", "image/svg+xml"),
];

#[derive(rust_embed::Embed)]
#[folder = "console"]
struct Files;

pub async fn page(headers: HeaderMap) -> Reply {
    serve("index.html", &headers)
}

pub async fn file(Path(path): Path<String>, headers: HeaderMap) -> Reply {
    serve(&path, &headers)
}

fn serve(path: &str, asked: &HeaderMap) -> Reply {
    let content_type = TYPES.iter().find(|(ending, _)| path.ends_with(ending)).map(|(_, content_type)| *content_type);
    let (content_type, file) = content_type.zip(Files::get(path)).ok_or_else(|| Refusal::not_found("file", path))?;
    let tag = HeaderValue::try_from(format!("\"{}\"", hex::encode(&file.metadata.sha256_hash()[..12])));
    let tag = tag.expect("hex digits are valid in a header");
    let mut response = match asked.get(IF_NONE_MATCH) == Some(&tag) {
        true => reply::typed(304, content_type, ()),
        false => reply::typed(200, content_type, file.data),
    };
    let fixed = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-cache"),
    ];
    response.headers_mut().extend(fixed.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response.headers_mut().insert(ETAG, tag);
    Ok(response)
}
