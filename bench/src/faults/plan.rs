//! Which faults come, in what order and for how long. It follows from the seed alone.

use std::time::Duration;

use fastrand::Rng;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Harm {
    Kill,
    Freeze,
    /// From every broker. Workers still reach a broker that is cut off so.
    Partition,
    FullDisk,
    /// SIGTERM.
    Stop,
    /// `kill -9`, and an empty disk.
    Wipe,
    /// Of a broker: from the workers too.
    Isolate,
    /// Of a broker: from one of the other two.
    CutOneLink,
    /// Of the brokers.
    KillAll,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Aim {
    LeadingWorker,
    LogLeader,
    FeedLeader,
    /// The one that [`Fault::number`] names.
    Any,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Fault {
    pub harm: Harm,
    pub aim: Aim,
    /// From 0 to 2. It is also the victim when nobody leads.
    pub number: usize,
    pub lasts: Duration,
}

/// The two lists run side by side, so a worker's fault often meets a broker's.
#[derive(PartialEq, Debug)]
pub struct Plan {
    pub for_workers: Vec<Fault>,
    pub for_brokers: Vec<Fault>,
}

impl Plan {
    /// Brokers get fewer, as each of theirs can cost an election.
    pub fn new(faults: usize, random: &mut Rng) -> Plan {
        use Aim::*;
        use Harm::*;
        let for_brokers = (faults / 4).max(4).min(faults / 2);
        let worker_harms = [Kill, Freeze, Partition, FullDisk, Stop, Kill, Freeze, Partition, Wipe];
        let broker_harms =
            [Kill, Freeze, Partition, FullDisk, Stop, Isolate, CutOneLink, KillAll, Wipe, Kill, Partition];
        // Some end before anybody has taken over, and some after: that takes workers 2 seconds, and brokers 4 to 9.
        Plan {
            for_workers: deal(&worker_harms, &[LeadingWorker, LeadingWorker, Any], faults - for_brokers, 3_500, random),
            for_brokers: deal(&broker_harms, &[LogLeader, LogLeader, FeedLeader, Any], for_brokers, 12_000, random),
        }
    }
}

/// Takes the harms in turn and then shuffles them, so that a short list has the first few.
fn deal(harms: &[Harm], aims: &[Aim], count: usize, longest_ms: u64, random: &mut Rng) -> Vec<Fault> {
    let draw = |harm: &Harm| Fault {
        harm: *harm,
        aim: aims[random.usize(..aims.len())],
        number: random.usize(..3),
        lasts: Duration::from_millis(random.u64(300..longest_ms)),
    };
    let mut faults: Vec<Fault> = harms.iter().cycle().take(count).map(draw).collect();
    random.shuffle(&mut faults);
    faults
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_gives_one_plan_and_a_short_one_has_each_main_harm_for_both() {
        let plan = |faults, seed| Plan::new(faults, &mut Rng::with_seed(seed));
        assert_eq!(plan(100, 7), plan(100, 7));
        assert_ne!(plan(100, 7), plan(100, 8));
        let Plan { for_workers, for_brokers } = plan(8, 7);
        for faults in [for_workers, for_brokers] {
            let mut harms: Vec<Harm> = faults.iter().map(|fault| fault.harm).collect();
            harms.sort();
            assert_eq!(harms, [Harm::Kill, Harm::Freeze, Harm::Partition, Harm::FullDisk]);
        }
    }
}
