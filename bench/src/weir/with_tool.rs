//! weir's side of the headline workload: agents whose steps call a NATS tool in another process.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Weir;
use crate::http::{Endpoint, excerpt};
use crate::load::{CROWD, Until};
use crate::process::Worker;
use crate::round::{self, Case, Engine, Round};
use crate::tool::OUTPUT;

pub struct WeirWithTool {
    worker: Worker,
    pub weir: Weir,
    runs_answered: usize,
    steps_answered: usize,
}

pub fn tool_step(id: &str) -> Value {
    json!({"id": id, "type": "tool", "tool": "work", "args": {}})
}

/// An IR of `count` calls to the tool, one after another.
pub fn tool_steps(count: usize) -> Value {
    json!({"name": "Steps", "steps": (0..count).map(|index| tool_step(&format!("s{index}"))).collect::<Value>()})
}

impl WeirWithTool {
    pub async fn start(binary: &Path) -> Result<Self> {
        Self::beside(Weir::start(binary).await?, Duration::ZERO).await
    }

    /// The tool takes `delay` over each call.
    pub async fn beside(weir: Weir, delay: Duration) -> Result<Self> {
        weir.register_nats_tool("work").await?;
        let mut tool = Command::new(std::env::current_exe()?);
        tool.args(["tool", &weir.nats_url, "weir.default.tools.work", "--delay-ms", &delay.as_millis().to_string()]);
        let (worker, _) = Worker::spawn(&mut tool)?;
        Ok(Self { worker, weir, runs_answered: 0, steps_answered: 0 })
    }

    /// Adds finished three-step runs of a new agent.
    pub async fn fill(&mut self, runs: usize) -> Result<Round> {
        let case = Case { steps: 3, clients: CROWD };
        let request = self.request(case.steps).await?;
        round::measure(self, &request, case, Until::Sent(runs)).await
    }

    /// A server that holds this many finished runs.
    pub async fn filled(binary: &Path, runs: usize) -> Result<Weir> {
        let mut engine = Self::start(binary).await?;
        engine.fill(runs).await?;
        Ok(engine.weir)
    }
}

/// The fields that a run and its steps share.
#[derive(Deserialize)]
struct Outcome<'a> {
    status: &'a str,
    #[serde(borrow)]
    output: &'a RawValue,
    #[serde(default, borrow)]
    steps: Vec<Outcome<'a>>,
}

impl Engine for WeirWithTool {
    fn endpoint(&self) -> &Endpoint {
        &self.weir.api
    }

    fn servers(&self) -> Vec<(&'static str, u32)> {
        vec![("weir", self.weir.server.process.pid()), ("broker", self.weir.broker_pid)]
    }

    fn worker(&mut self) -> &mut Worker {
        &mut self.worker
    }

    async fn request(&self, steps: usize) -> Result<Bytes> {
        Ok(self.weir.run_request(&self.weir.create_agent(&tool_steps(steps)).await?, &json!({})))
    }

    fn check_answer(body: &[u8], steps: usize) -> Result<()> {
        let done = |outcome: &Outcome| outcome.status == "completed" && outcome.output.get() == OUTPUT;
        let whole = |run: Outcome| done(&run) && run.steps.len() == steps && run.steps.iter().all(done);
        ensure!(
            serde_json::from_slice(body).is_ok_and(whole),
            "not a run of {steps} finished steps: {}",
            excerpt(body)
        );
        Ok(())
    }

    async fn catch_up(&self) -> Result<()> {
        self.weir.catch_up().await
    }

    async fn audit(&mut self, runs: usize, steps: usize) -> Result<()> {
        self.runs_answered += runs;
        self.steps_answered += runs * steps;
        for kind in ["run.started", "run.completed"] {
            self.weir.feed.expect(kind, self.runs_answered).await?;
        }
        for kind in ["step.started", "step.completed"] {
            self.weir.feed.expect(kind, self.steps_answered).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_run_counts() {
        let output: Value = serde_json::from_str(OUTPUT).unwrap();
        let step = json!({"id": "s", "status": "completed", "output": output});
        let run = json!({"id": "r", "status": "completed", "output": output, "steps": [step, step]});
        let accepted = |run: &Value| WeirWithTool::check_answer(run.to_string().as_bytes(), 2).is_ok();
        assert!(accepted(&run));
        for (pointer, wrong) in [
            ("/status", json!("running")),
            ("/output", json!(null)),
            ("/steps", json!([step])),
            ("/steps/0/status", json!("skipped")),
            ("/steps/1/output", json!("x")),
            ("", json!({"code": "overloaded"})),
        ] {
            let mut changed = run.clone();
            *changed.pointer_mut(pointer).unwrap() = wrong;
            assert!(!accepted(&changed), "{pointer}");
        }
    }
}
