//! Child processes, and what /proc says that they use.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

/// How long anything may take before the benchmark gives up on it.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// Asks `probe` until it has an answer.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    let began = Instant::now();
    loop {
        if let Some(value) = probe().await? {
            return Ok(value);
        }
        ensure!(began.elapsed() < PATIENCE, "waited {PATIENCE:?} for {what}");
        // Fine at first, then within 1% of the wait, so that a long wait costs little.
        tokio::time::sleep(Duration::from_millis(1).max(began.elapsed() / 100)).await;
    }
}

/// A child that is stopped when this is dropped.
pub struct Process(Child);

impl Process {
    fn spawn(command: &mut Command) -> Result<Self> {
        let child = command.stdin(Stdio::null()).spawn();
        Ok(Self(child.with_context(|| format!("starting {}", command.get_program().display()))?))
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    /// One that has ended gets none.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        if self.0.try_wait()?.is_none() {
            kill_process(Pid::from_child(&self.0), signal)?;
        }
        Ok(())
    }

    /// Sends a signal and waits for the end; a child that takes over a minute is killed.
    pub fn stop(&mut self, signal: Signal) -> Result<()> {
        let began = Instant::now();
        self.signal(signal)?;
        while self.0.try_wait()?.is_none() {
            if began.elapsed() > Duration::from_secs(60) {
                self.0.kill()?;
                bail!("process {} did not stop within a minute", self.pid());
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Err(error) = self.stop(Signal::TERM) {
            eprintln!("{error:#}");
        }
    }
}

/// An engine's process. Its log outlives its data, until the next start of the same name.
pub struct Server {
    pub process: Process,
    log: PathBuf,
}

impl Server {
    pub fn spawn(name: &str, command: &mut Command) -> Result<Self> {
        let log = crate::workspace::directory("logs")?.join(name).with_extension("log");
        let file = File::create(&log)?;
        Ok(Self { process: Process::spawn(command.stdout(file.try_clone()?).stderr(file))?, log })
    }

    /// Once it has ended, how, and the last line that it printed.
    pub fn last_words(&mut self) -> Result<Option<String>> {
        let Some(status) = self.process.0.try_wait()? else { return Ok(None) };
        Ok(Some(format!("{} ({status})", fs::read_to_string(&self.log)?.lines().last().unwrap_or_default())))
    }

    /// As `eventually`, but fails at once if the server ends. The probe's errors count as "not yet".
    pub async fn wait_for<T>(&mut self, what: &str, mut probe: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let mut refusal = String::new();
        let waited = eventually(what, async || {
            if let Some(status) = self.process.0.try_wait()? {
                bail!("the server ended ({status})");
            }
            Ok(probe().await.map_err(|error| refusal = format!("{error:#}")).ok())
        })
        .await;
        waited.with_context(|| format!("waiting for {what} (last: {refusal}); see {}", self.log.display()))
    }
}

/// The process in which steps run. It prints a line when it is ready, and its count of steps on each SIGUSR1.
pub struct Worker {
    pub process: Process,
    output: BufReader<ChildStdout>,
}

impl Worker {
    /// Returns the worker and its first line.
    pub fn spawn(command: &mut Command) -> Result<(Self, String)> {
        let mut process = Process::spawn(command.stdout(Stdio::piped()))?;
        let output = BufReader::new(process.0.stdout.take().expect("piped above"));
        let mut worker = Self { process, output };
        let greeting = worker.line()?;
        Ok((worker, greeting))
    }

    pub fn steps_served(&mut self) -> Result<usize> {
        kill_process(Pid::from_child(&self.process.0), Signal::USR1)?;
        Ok(self.line()?.parse()?)
    }

    fn line(&mut self) -> Result<String> {
        Ok(self.output.by_ref().lines().next().context("the step worker ended")??)
    }
}

/// What a process has used so far.
#[derive(Clone, Copy)]
pub struct Usage {
    /// User and system time of all threads, to the nearest 10 ms.
    pub cpu: Duration,
    pub resident_mb: f64,
    pub peak_resident_mb: f64,
}

impl Usage {
    pub fn of(pid: u32) -> Result<Self> {
        let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}"));
        Self::parse(&read("stat")?, &read("status")?).with_context(|| format!("process {pid} has ended"))
    }

    fn parse(stat: &str, status: &str) -> Option<Self> {
        // utime and stime are fields 14 and 15. Field 2 is the name, which may hold spaces and brackets.
        let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        let ticks: u64 = times.map(|field| field.parse::<u64>().ok()).sum::<Option<_>>()?;
        let megabytes = |label| {
            let kibibytes: f64 = status.split_once(label)?.1.split_whitespace().next()?.parse().ok()?;
            Some(kibibytes * 1024.0 / 1e6)
        };
        Some(Self {
            cpu: Duration::from_millis(ticks * 10),
            resident_mb: megabytes("VmRSS:")?,
            peak_resident_mb: megabytes("VmHWM:")?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_is_read_past_an_awkward_name() {
        let stat = "7 (a) b (c) S 1 7 7 0 -1 4194560 900 0 0 0 120 30 999 999 20 0 4";
        let usage = Usage::parse(stat, "VmHWM:\t  250000 kB\nVmRSS:\t  125000 kB\n").unwrap();
        assert_eq!((usage.cpu.as_millis(), usage.resident_mb, usage.peak_resident_mb), (1500, 128.0, 256.0));
        assert!(Usage::parse(stat, "State:\tZ (zombie)\n").is_none());
    }
}
