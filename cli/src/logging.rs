//! The log lines of a command that goes on running: text, or one JSON object a line.

use std::sync::atomic::{AtomicBool, Ordering};

use clap::error::ErrorKind;
use tracing_subscriber::EnvFilter;
use weir_schemas::reader::choose;

static IS_JSON: AtomicBool = AtomicBool::new(false);

/// If so, nothing else may write to stderr.
pub fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}

/// `WEIR_LOG` overrides `filter`.
pub fn log_to_stderr(filter: &str) {
    let filter = EnvFilter::try_from_env("WEIR_LOG").unwrap_or_else(|_| EnvFilter::new(filter));
    // rmcp logs what servers say, before weir has taken the secrets out of it.
    let filter = filter.add_directive("rmcp=off".parse().expect("a valid directive"));
    let format = std::env::var("WEIR_LOG_FORMAT").unwrap_or_default();
    let wants_json = !format.trim().is_empty()
        && choose(&format.trim().to_lowercase(), &[("text", false), ("json", true)]).unwrap_or_else(|cause| {
            clap::Error::raw(ErrorKind::InvalidValue, format!("WEIR_LOG_FORMAT: {cause}\n")).exit()
        });
    IS_JSON.store(wants_json, Ordering::Relaxed);
    let lines = tracing_subscriber::fmt().with_writer(std::io::stderr);
    if wants_json {
        // What the command line says has nowhere else to go.
        let filter = filter.add_directive("weir::output=info".parse().expect("a valid directive"));
        lines.with_env_filter(filter).json().flatten_event(true).init();
    } else {
        let is_terminal = std::io::IsTerminal::is_terminal(&std::io::stderr());
        lines.with_env_filter(filter).with_ansi(is_terminal).with_target(false).init();
    }
}
