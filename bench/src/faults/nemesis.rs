//! Carries out faults and mends them, as an operator and a service manager would.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::Signal;
use tokio::time::sleep;

use super::plan::{Aim, Fault, Harm};
use crate::cluster::network::{BROKERS, Disk, Machine, WORKERS, set_cut};
use crate::cluster::{Cluster, FEED, LOG};
use crate::process::eventually;

const WATCH_PAUSE: Duration = Duration::from_millis(200);
const RESTART_PAUSE: Duration = Duration::from_secs(1);
/// What a worker exits with if it is started, or stopped, while the brokers have a fault of their own.
const BROKERS_AWAY: [&str; 2] = ["cannot connect to NATS", "the broker did not answer while stopping"];
/// A worker that is still starting has no handler for SIGTERM.
const AS_ASKED: [&str; 3] = ["(exit status: 0)", "(SIGKILL))", "(SIGTERM))"];

pub struct Nemesis<'a> {
    /// Servers that ended with no excuse.
    pub crashes: RefCell<Vec<String>>,
    cluster: &'a Cluster,
    disks: HashMap<Machine, Disk>,
    /// Machines with a fault under way, which are not restarted.
    held: RefCell<HashSet<Machine>>,
    /// Machines whose disk has been full since they were started. A worker may find that out later, and end.
    filled: RefCell<HashSet<Machine>>,
    began: Instant,
}

impl<'a> Nemesis<'a> {
    /// Before the cluster is started, since it gives each machine a disk that it can fill.
    pub fn new(cluster: &'a Cluster) -> Result<Nemesis<'a>> {
        let disks = cluster.machines().map(|machine| Ok((machine, Disk::mount(&cluster.disk(machine))?)));
        let disks = disks.collect::<Result<_>>()?;
        let (crashes, held, filled) = Default::default();
        Ok(Nemesis { crashes, cluster, disks, held, filled, began: Instant::now() })
    }

    fn restart(&self, machine: Machine) -> Result<()> {
        self.filled.borrow_mut().remove(&machine);
        self.cluster.start(machine)
    }

    /// For any end but the one that was asked for.
    fn judge_exit(&self, machine: Machine, words: &str) {
        self.say(format!("{machine} ended: {words}"));
        if !self.filled.borrow().contains(&machine) && !BROKERS_AWAY.iter().any(|excuse| words.contains(excuse)) {
            self.crashes.borrow_mut().push(format!("{machine}: {words}"));
        }
    }

    /// Restarts whatever ends by itself. It returns only with an error.
    pub async fn supervise(&self) -> Result<()> {
        loop {
            sleep(RESTART_PAUSE).await;
            for machine in self.cluster.machines().filter(|machine| !self.held.borrow().contains(machine)) {
                let Some(words) = self.cluster.last_words(machine)? else { continue };
                self.judge_exit(machine, &words);
                self.restart(machine)?;
            }
        }
    }

    pub fn say(&self, what: String) {
        eprintln!("{:6.1}s {:.0} {what}", self.began.elapsed().as_secs_f64(), jiff::Timestamp::now());
    }

    pub async fn until_well(&self, machines: &[Machine]) -> Result<()> {
        for machine in machines {
            let probe = async || {
                sleep(WATCH_PAUSE).await;
                Ok(self.cluster.is_well(*machine).await.then_some(()))
            };
            eventually(&format!("{machine} to be well"), probe).await?;
        }
        Ok(())
    }

    /// `among` is the brokers or the workers.
    pub async fn strike(&self, fault: Fault, among: [Machine; 3], acknowledged: usize) -> Result<()> {
        let leader = match fault.aim {
            Aim::LeadingWorker => self.cluster.leading_worker().await,
            Aim::LogLeader => self.cluster.leading_broker(LOG).await,
            Aim::FeedLeader => self.cluster.leading_broker(FEED).await,
            Aim::Any => None,
        };
        let victim = leader.unwrap_or(among[fault.number]);
        let victims = if fault.harm == Harm::KillAll { among.to_vec() } else { vec![victim] };
        let aim = leader.map_or(Aim::Any, |_| fault.aim);
        self.say(format!("{:?} {victim} ({aim:?}) for {:.1?}, at {acknowledged} acks", fault.harm, fault.lasts));
        self.held.borrow_mut().extend(&victims);
        self.harm(fault, victim, &victims).await?;
        self.held.borrow_mut().retain(|machine| !victims.contains(machine));
        Ok(())
    }

    async fn harm(&self, Fault { harm, lasts, number, .. }: Fault, victim: Machine, victims: &[Machine]) -> Result<()> {
        let cluster = self.cluster;
        match harm {
            Harm::Kill | Harm::Stop | Harm::Wipe | Harm::KillAll => {
                let signal = if harm == Harm::Stop { Signal::TERM } else { Signal::KILL };
                victims.iter().try_for_each(|victim| cluster.signal(*victim, signal))?;
                sleep(lasts).await;
                for victim in victims {
                    let words = cluster.end(*victim, signal).await?;
                    if !AS_ASKED.iter().any(|ending| words.ends_with(ending)) {
                        self.judge_exit(*victim, &words);
                    }
                    if harm == Harm::Wipe && cluster.data(*victim).exists() {
                        std::fs::remove_dir_all(cluster.data(*victim))?;
                    }
                    self.restart(*victim)?;
                }
            }
            Harm::Freeze => {
                cluster.signal(victim, Signal::STOP)?;
                sleep(lasts).await;
                cluster.signal(victim, Signal::CONT)?;
            }
            Harm::Partition | Harm::Isolate | Harm::CutOneLink => {
                let mut others: Vec<Machine> = BROKERS.into_iter().filter(|broker| *broker != victim).collect();
                match harm {
                    Harm::Isolate => others.extend(WORKERS),
                    Harm::CutOneLink => others = vec![others[number % 2]],
                    _ => {}
                }
                others.iter().try_for_each(|other| set_cut(victim, *other, true))?;
                sleep(lasts).await;
                others.iter().try_for_each(|other| set_cut(victim, *other, false))?;
            }
            Harm::FullDisk => {
                self.filled.borrow_mut().insert(victim);
                self.disks[&victim].set_full(true)?;
                sleep(lasts).await;
                self.disks[&victim].set_full(false)?;
                // A broker turns JetStream off when a write fails, and only a restart turns it on again.
                if BROKERS.contains(&victim) || cluster.last_words(victim)?.is_some() {
                    cluster.end(victim, Signal::KILL).await?;
                    self.restart(victim)?;
                }
            }
        }
        Ok(())
    }
}
