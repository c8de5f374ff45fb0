//! The `corners` command: everything but the headline workload, at a full size and at a tenth of it.

mod backup;
mod cli;
mod cron;
mod history;
mod inbox;
mod launches;
mod long;
mod messages;
mod overload;
mod rebuild;
mod replay;
mod schedules;
mod search;
mod spawns;
mod sse;
mod start;
mod traces;
mod workstation;

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde_json::{Value, json};

use crate::figures::{Target, number};

#[derive(clap::Args)]
pub struct Options {
    /// The scenarios to run [default: all]
    names: Vec<Corner>,
    /// Shrink every size by this factor, such as 0.01
    #[arg(long, default_value = "1", value_parser = fraction)]
    scale: f64,
}

fn fraction(text: &str) -> Result<f64> {
    let scale = text.parse()?;
    ensure!(scale > 0.0 && scale <= 1.0, "give a number above 0 and at most 1");
    Ok(scale)
}

#[derive(Clone, Copy, ValueEnum)]
enum Corner {
    /// Spawns over HTTP
    Spawns,
    /// Spawns and messages through the NATS inbox
    Inbox,
    /// Many scheduled agents, idle and then all due at once
    Schedules,
    /// How late a lone cron slot starts
    Cron,
    /// A message among many message-triggered agents
    Messages,
    /// Taking in messages, and searching them
    Search,
    /// Memory, list pages, a trace and restarts with many finished runs
    History,
    /// Rebuilding the views from the log
    Rebuild,
    /// Many subscribers to the event stream, and a stalled one
    Sse,
    /// Replay of a long run
    Replay,
    /// A call of the command line
    Cli,
    /// A warm start
    Start,
    /// A run of many steps, and a for_each over many items
    Long,
    /// Agents that are processes: one at a time, and many at once beside other runs
    Launches,
    /// More runs offered than can be done
    Overload,
    /// A bare spawn of a workstation and its stop, as the catalogue, the definition and the project grow
    Workstation,
    /// Verifying, backing up and restoring
    Backup,
    /// Runs with and without OpenTelemetry traces
    Traces,
}

impl Corner {
    /// The larger size, and what it counts.
    fn size(self) -> (usize, &'static str) {
        match self {
            Self::Spawns => (100_000, "spawns"),
            Self::Inbox => (50_000, "requests"),
            Self::Schedules | Self::Messages => (100_000, "agents"),
            Self::Search => (1_000_000, "messages"),
            Self::Overload => (10, "times capacity"),
            Self::Workstation => (200, "skills in the catalogue"),
            Self::Cron => (100, "slots"),
            Self::Launches => (200, "processes"),
            Self::History => (1_000_000, "finished runs"),
            Self::Rebuild | Self::Backup => (200_000, "finished runs"),
            Self::Traces => (100_000, "runs"),
            Self::Sse => (1_000, "subscribers"),
            Self::Replay | Self::Long => (10_000, "steps"),
            Self::Cli | Self::Start => (10_000, "finished runs"),
        }
    }

    async fn measure(self, setup: Setup<'_>) -> Result<Vec<Figure>> {
        match self {
            Self::Spawns => spawns::measure(setup).await,
            Self::Inbox => inbox::measure(setup).await,
            Self::Schedules => schedules::measure(setup).await,
            Self::Overload => overload::measure(setup).await,
            Self::Cron => cron::measure(setup).await,
            Self::Messages => messages::measure(setup).await,
            Self::Search => search::measure(setup).await,
            Self::History => history::measure(setup).await,
            Self::Rebuild => rebuild::measure(setup).await,
            Self::Sse => sse::measure(setup).await,
            Self::Replay => replay::measure(setup).await,
            Self::Cli => cli::measure(setup).await,
            Self::Start => start::measure(setup).await,
            Self::Long => long::measure(setup).await,
            Self::Workstation => workstation::measure(setup).await,
            Self::Backup => backup::measure(setup).await,
            Self::Traces => traces::measure(setup).await,
            Self::Launches => launches::measure(setup).await,
        }
    }
}

#[derive(Clone, Copy)]
struct Setup<'a> {
    binary: &'a Path,
    size: usize,
    /// For the amounts that are the same at both sizes.
    scale: f64,
}

fn scaled(amount: usize, scale: f64) -> usize {
    ((amount as f64 * scale).round() as usize).max(1)
}

struct Figure {
    name: String,
    value: f64,
    goal: Goal,
}

enum Goal {
    None,
    /// Judged at the larger size.
    Value(Target),
    /// Ten times the size must not double it.
    Flat,
}

impl Figure {
    fn new(name: impl Into<String>, value: f64) -> Self {
        Self { name: name.into(), value, goal: Goal::None }
    }

    fn under(self, bound: f64) -> Self {
        Self { goal: Goal::Value(Target::Under(bound)), ..self }
    }

    fn at_least(self, bound: f64) -> Self {
        Self { goal: Goal::Value(Target::AtLeast(bound)), ..self }
    }

    fn flat(self) -> Self {
        Self { goal: Goal::Flat, ..self }
    }

    fn judge(&self, at_smaller_size: f64) -> String {
        match self.goal {
            Goal::None => String::new(),
            Goal::Value(target) => format!("{target:12} {}", target.verdict(self.value)),
            Goal::Flat => format!("{:12} {}", "grows < 2x", Target::Under(2.0).verdict(self.value / at_smaller_size)),
        }
    }
}

/// An IR whose name and text are its own. Its step is no reply, which in a thread would wait for an approval.
fn one_step_agent(index: usize, triggers: Value) -> Value {
    let step = json!({"id": "note", "type": "set", "value": format!("Report {index} for {{{{ agent.id }}}}")});
    json!({"name": format!("Agent {index}"), "triggers": triggers, "steps": [step]})
}

/// A missed target is a result. Only a scenario that could not be measured is an error.
pub async fn run(binary: &Path, Options { names, scale }: Options) -> Result<()> {
    let mut failed = Vec::new();
    for &corner in if names.is_empty() { Corner::value_variants() } else { &names } {
        let name = corner.to_possible_value().expect("no scenario is hidden").get_name().to_owned();
        if let Err(error) = report(corner, &name, binary, scale).await {
            println!("  FAILED: {error:#}\n");
            failed.push(name);
        }
    }
    ensure!(failed.is_empty(), "could not measure: {}", failed.join(", "));
    Ok(())
}

async fn report(corner: Corner, name: &str, binary: &Path, scale: f64) -> Result<()> {
    let (full_size, counted) = corner.size();
    let small = scaled(full_size / 10, scale);
    let large = small * 10;
    println!("{:58} {small:>9} {large:>9}  target", format!("{name}, by number of {counted}"));
    let began = Instant::now();
    let smaller = corner.measure(Setup { binary, size: small, scale }).await?;
    let larger = corner.measure(Setup { binary, size: large, scale }).await?;
    for (smaller, larger) in smaller.iter().zip(&larger) {
        let [first, second] = [smaller.value, larger.value].map(number);
        let line = format!("  {:56} {first:>9} {second:>9}  {}", larger.name, larger.judge(smaller.value));
        println!("{}", line.trim_end());
    }
    println!("  measured in {} s\n", began.elapsed().as_secs());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flat_figure_is_judged_by_its_growth() {
        let cost = Figure::new("cost", 30.0).flat();
        assert!(cost.judge(20.0).ends_with("met"));
        assert!(cost.judge(3.0).ends_with("MISSED"));
    }
}
