//! More runs offered than can be done, for long enough to fill the namespace: first when a slow tool is the limit, and
//! then when weir itself is.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use serde_json::json;
use tokio::time::{sleep, sleep_until};

use super::{Figure, Setup};
use crate::http::Refused;
use crate::load::{self, CROWD, Until};
use crate::weir::{Weir, WeirWithTool, tool_steps};

const OFFERED_FOR: Duration = Duration::from_secs(45);
/// The figures are of this last part.
const MEASURED_FOR: Duration = Duration::from_secs(10);
const SLOW_TOOL: Duration = Duration::from_millis(500);
/// weir keeps 512 calls of one tool in flight.
const SLOW_TOOL_RUNS_PER_SECOND: f64 = 1_024.0;

pub async fn measure(Setup { binary, size: times, scale }: Setup<'_>) -> Result<Vec<Figure>> {
    let (times, length) = (times as f64, OFFERED_FOR.mul_f64(scale).max(2 * MEASURED_FOR));
    let slow = WeirWithTool::beside(Weir::start(binary).await?, SLOW_TOOL).await?;
    let offer = Offer { clients: CROWD, per_second: times * SLOW_TOOL_RUNS_PER_SECOND, length, backs_off: false };
    let mut figures = offer.make("slow tool", &slow.weir, 1, SLOW_TOOL_RUNS_PER_SECOND).await?;
    drop(slow);

    let quick = WeirWithTool::start(binary).await?;
    let waiting = quick.weir.run_request(&quick.weir.create_agent(&tool_steps(3)).await?, &json!({}));
    let usual =
        load::drive(&quick.weir.api, CROWD, Until::Elapsed(MEASURED_FOR), |_| waiting.clone(), |_| Ok(())).await?;
    let length = 2 * MEASURED_FOR;
    let offer =
        Offer { clients: CROWD * times as usize, per_second: times * usual.per_second(), length, backs_off: true };
    figures.extend(offer.make("quick tool", &quick.weir, 3, usual.per_second()).await?);
    Ok(figures)
}

/// Clients that start runs at a set rate, or as near to it as weir answers, and do not wait for them to end.
struct Offer {
    clients: usize,
    per_second: f64,
    length: Duration,
    /// Whether a refused client waits for the second that `Retry-After` asks.
    backs_off: bool,
}

#[derive(Default)]
struct Counts {
    taken: Cell<u64>,
    refused: Cell<u64>,
}

impl Offer {
    async fn make(&self, name: &str, weir: &Weir, steps: usize, capacity: f64) -> Result<Vec<Figure>> {
        let path = format!("/v1/agents/{}/runs", weir.create_agent(&tool_steps(steps)).await?);
        let (request, counts) = (weir.api.post(&path, &json!({"input": {"text": "x".repeat(200)}})), Counts::default());
        let began = Instant::now();
        let sample = async |at: Duration| {
            sleep_until((began + at).into()).await;
            let done = weir.metric("weir_events_total{type=\"run.completed\"}").await?;
            anyhow::Ok([done, counts.taken.get() as f64, counts.refused.get() as f64, weir.usage()?.resident_mb])
        };
        let clients = (0..self.clients).map(|index| self.client(weir, &request, began, index, &counts));
        let (first, last, _) = tokio::try_join!(
            sample(self.length - MEASURED_FOR),
            sample(self.length),
            tokio::task::unconstrained(try_join_all(clients))
        )?;
        let [done, taken, refused] = [0, 1, 2].map(|index| (last[index] - first[index]) / MEASURED_FOR.as_secs_f64());
        Ok(vec![
            Figure::new(format!("{name}: capacity (runs/s)"), capacity),
            Figure::new("  requests answered a second", taken + refused),
            Figure::new("  of them refused with 429 or 503", refused),
            Figure::new("  runs completed, as a share of capacity", done / capacity).at_least(0.8),
            Figure::new("  weir's peak memory (MB)", weir.usage()?.peak_resident_mb),
            Figure::new("  its growth in the last 10 s (MB)", last[3] - first[3]).under(50.0),
        ])
    }

    async fn client(&self, weir: &Weir, request: &Bytes, began: Instant, index: usize, counts: &Counts) -> Result<()> {
        let mut connection = weir.api.connect().await?;
        for turn in (index..).step_by(self.clients) {
            sleep_until((began + Duration::from_secs_f64(turn as f64 / self.per_second)).into()).await;
            if began.elapsed() > self.length {
                break;
            }
            let Err(error) = connection.call(request).await else {
                counts.taken.update(|count| count + 1);
                continue;
            };
            ensure!(matches!(error.downcast_ref(), Some(Refused(429 | 503))), error);
            counts.refused.update(|count| count + 1);
            if self.backs_off {
                sleep(Duration::from_secs(1)).await;
            }
        }
        Ok(())
    }
}
