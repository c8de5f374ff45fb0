//! The headline workload with every run traced, to a receiver that keeps nothing, against the same with no traces.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::net::TcpListener;

use super::{Figure, Setup};
use crate::process::eventually;
use crate::receiver;
use crate::weir::{Stopped, WeirWithTool};

/// The run's own, and one for each step.
const SPANS_PER_RUN: usize = 4;

pub async fn measure(Setup { binary, size, .. }: Setup<'_>) -> Result<Vec<Figure>> {
    let plain = WeirWithTool::start(binary).await?.fill(size).await?.load.per_second();

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let endpoint = format!("http://{}", listener.local_addr()?);
    let receiving = tokio::spawn(receiver::serve(listener, |_| {}));
    let variables = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint), ("OTEL_BSP_SCHEDULE_DELAY", "100")];
    let mut engine = WeirWithTool::beside(Stopped::new(binary)?.start_with(&variables).await?, Duration::ZERO).await?;
    let began = Instant::now();
    let traced = engine.fill(size).await?.load.per_second();
    let all_sent = async || {
        Ok((engine.weir.metric("weir_spans_sent_total").await? >= (SPANS_PER_RUN * size) as f64).then_some(()))
    };
    eventually("every span", all_sent).await?;
    let exported = size as f64 / began.elapsed().as_secs_f64();
    receiving.abort();
    Ok(vec![
        Figure::new("runs/s without traces", plain),
        Figure::new("runs answered with traces, as a share of that", traced / plain),
        Figure::new("runs whose spans are all sent, as a share of that", exported / plain),
        Figure::new("weir's peak memory (MB)", engine.weir.usage()?.peak_resident_mb),
    ])
}
