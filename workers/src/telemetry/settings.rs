//! The standard `OTEL_*` variables. A value that weir cannot honour is an error, so traces never go missing quietly.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use percent_encoding::percent_decode_str;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Client, Identity};
use url::Url;
use weir_schemas::log::SpanRef;
use weir_schemas::reader::{choose, integer_within};

/// Each with whether it follows the caller, and its share of traces if that is fixed.
const SAMPLERS: &[(&str, (bool, Option<f64>))] = &[
    ("always_on", (false, Some(1.0))),
    ("always_off", (false, Some(0.0))),
    ("traceidratio", (false, None)),
    ("parentbased_always_on", (true, Some(1.0))),
    ("parentbased_always_off", (true, Some(0.0))),
    ("parentbased_traceidratio", (true, None)),
];

pub struct Traces {
    pub(super) url: Url,
    pub(super) client: Client,
    pub(super) compresses: bool,
    pub(super) resource: Vec<(String, String)>,
    pub(super) delay: Duration,
    pub(super) batch_spans: usize,
    pub(super) propagates: bool,
    pub(super) captures_content: bool,
    follows_caller: bool,
    share: f64,
}

/// One that is set and not empty.
struct Variable {
    name: String,
    value: String,
}

fn variable(name: &str) -> Option<Variable> {
    let name = format!("OTEL_{name}");
    let value = std::env::var(&name).ok()?.trim().to_owned();
    (!value.is_empty()).then_some(Variable { name, value })
}

fn of_exporter(name: &str) -> Option<Variable> {
    variable(&format!("EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("EXPORTER_OTLP_{name}")))
}

fn choice<T: Copy>(variable: Option<Variable>, choices: &[(&str, T)]) -> Result<Option<T>> {
    variable
        .map(|it| choose(&it.value.to_lowercase(), choices).map_err(|cause| anyhow!("{}: {cause}", it.name)))
        .transpose()
}

/// The standard takes all but `true` for false.
fn is_true(name: &str) -> bool {
    let Some(Variable { name, value }) = variable(name) else { return false };
    if !["true", "false"].contains(&value.to_lowercase().as_str()) {
        tracing::warn!("{name} is {value:?}, which counts as false; write true or false");
    }
    value.eq_ignore_ascii_case("true")
}

fn number(variable: Option<Variable>, default: u64) -> Result<u64> {
    let read =
        |it: Variable| integer_within(&it.value, 0..=i32::MAX as u64).map_err(|cause| anyhow!("{} {cause}", it.name));
    variable.map_or(Ok(default), read)
}

/// `a=1,b=2`, percent-encoded. An error leaves the text out, since it may be a key.
fn pairs(variable: Option<Variable>) -> Result<Vec<(String, String)>> {
    let Some(Variable { name, value }) = variable else { return Ok(Vec::new()) };
    let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pair = |pair: &str| pair.split_once('=').map(|(key, value)| (decoded(key), decoded(value)));
    let pairs: Option<_> = value.split(',').filter(|pair| !pair.trim().is_empty()).map(pair).collect();
    pairs.with_context(|| format!("{name} must be like key=value,other=value"))
}

fn file(variable: Option<Variable>) -> Result<Option<Vec<u8>>> {
    variable
        .map(|it| std::fs::read(&it.value).with_context(|| format!("{}: cannot read {}", it.name, it.value)))
        .transpose()
}

impl Traces {
    /// `None` unless an endpoint or the exporter is named.
    pub fn from_environment() -> Result<Option<Arc<Traces>>> {
        if is_true("SDK_DISABLED") {
            return Ok(None);
        }
        let is_wanted = choice(variable("TRACES_EXPORTER"), &[("otlp", true), ("none", false)])?;
        if !is_wanted.unwrap_or(of_exporter("ENDPOINT").is_some()) {
            return Ok(None);
        }
        if let Some(Variable { name, value }) = of_exporter("PROTOCOL") {
            let remedy = "weir sends only http/protobuf, which receivers usually take on port 4318";
            ensure!(value.eq_ignore_ascii_case("http/protobuf"), "{name} is {value:?}, and {remedy}");
        }
        let (follows_caller, share) = choice(variable("TRACES_SAMPLER"), SAMPLERS)?.unwrap_or((true, Some(1.0)));
        let share = share.or_else(|| variable("TRACES_SAMPLER_ARG").map_or(Some(1.0), |it| it.value.parse().ok()));
        let propagators = variable("PROPAGATORS").map_or("tracecontext".to_owned(), |it| it.value.to_lowercase());
        let propagates = propagators.split(',').any(|name| name.trim() == "tracecontext");
        ensure!(propagates || propagators == "none", "OTEL_PROPAGATORS must have tracecontext, or be none");
        let mut resource = BTreeMap::from(
            [("service.name", "weir"), ("service.version", env!("CARGO_PKG_VERSION"))]
                .map(|(key, value)| (key.to_owned(), value.to_owned())),
        );
        resource.extend(pairs(variable("RESOURCE_ATTRIBUTES"))?);
        resource.extend(variable("SERVICE_NAME").map(|it| ("service.name".to_owned(), it.value)));
        let (url, compresses) =
            (url()?, choice(of_exporter("COMPRESSION"), &[("gzip", true), ("none", false)])? == Some(true));
        Ok(Some(Arc::new(Traces {
            client: client(&url, compresses)?,
            url,
            compresses,
            resource: resource.into_iter().collect(),
            delay: Duration::from_millis(number(variable("BSP_SCHEDULE_DELAY"), 5_000)?),
            batch_spans: number(variable("BSP_MAX_EXPORT_BATCH_SIZE"), 512)? as usize,
            propagates,
            captures_content: is_true("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
            follows_caller,
            share: share
                .filter(|share| (0.0..=1.0).contains(share))
                .context("OTEL_TRACES_SAMPLER_ARG must be from 0 to 1")?,
        })))
    }

    /// The same for all of a trace, on every worker. Only the last seven bytes of its id are sure to be random.
    pub(super) fn samples(&self, span: &SpanRef) -> bool {
        const VALUES: u64 = 1 << 56;
        let drawn = u128::from_be_bytes(span.trace_id) as u64 % VALUES;
        span.sampled.filter(|_| self.follows_caller).unwrap_or(drawn >= VALUES - (self.share * VALUES as f64) as u64)
    }
}

fn url() -> Result<Url> {
    let general = || Variable { name: String::new(), value: "http://localhost:4318".to_owned() };
    let Variable { name, value } = of_exporter("ENDPOINT").unwrap_or_else(general);
    let url = Url::parse(&value).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.with_context(|| format!("{name} must be a URL such as http://collector:4318"))?;
    if !name.contains("TRACES") {
        url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
    }
    Ok(url)
}

fn client(url: &Url, compresses: bool) -> Result<Client> {
    let mut headers = HeaderMap::new();
    for (name, value) in pairs(of_exporter("HEADERS"))? {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let (name, mut value) = header.context("OTEL_EXPORTER_OTLP_HEADERS has a character that a header cannot")?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
    headers.extend(compresses.then_some((CONTENT_ENCODING, HeaderValue::from_static("gzip"))));
    let mut builder = weir_launchers::client_for(url).default_headers(headers);
    builder = match number(of_exporter("TIMEOUT"), 10_000)? {
        0 => builder,
        timeout_ms => builder.timeout(Duration::from_millis(timeout_ms)),
    };
    builder = match file(of_exporter("CERTIFICATE"))? {
        Some(pem) => {
            let trusted = Certificate::from_pem_bundle(&pem).ok().filter(|trusted| !trusted.is_empty());
            builder.tls_certs_only(trusted.context("OTEL_EXPORTER_OTLP_CERTIFICATE names no PEM certificate")?)
        }
        None => builder,
    };
    let own: Vec<_> =
        [file(of_exporter("CLIENT_CERTIFICATE"))?, file(of_exporter("CLIENT_KEY"))?].into_iter().flatten().collect();
    if !own.is_empty() {
        let unusable = "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and _CLIENT_KEY must name a PEM certificate and its key";
        builder = builder.identity(Identity::from_pem(&own.join(&b'\n')).context(unusable)?);
    }
    builder.build().context("cannot set up the export of traces")
}
