//! A log recorded in format 2, with the events that it held. If this fails, the stored types have changed.
//!
//! To record it anew, which is right only while no release has the format: `WEIR_RECORD=1 cargo test recorded_log`.

use std::path::Path;

use weir_engine::State;
use weir_schemas::cloud_event;
use weir_schemas::log::{ChainReader, Entry, Head, decode, encode};

use crate::recovery::{KINDS_OF_HAPPENING, fold, live_through};
use crate::world::{Disk, as_record};

fn events(log: &[Vec<Entry>]) -> String {
    let records = (1..).zip(log.iter().flatten().filter_map(as_record));
    records.map(|(position, record)| format!("{}\n", cloud_event::raw("/weir/test", position, record).text())).collect()
}

fn record(frames_path: &Path, events_path: &Path) {
    let numbers = std::iter::successors(Some(1usize), |number| Some(number * 48_271 % 2_147_483_647));
    let happenings: Vec<_> = numbers
        .take(400)
        .map(|number| ((number / 10_000 % usize::from(KINDS_OF_HAPPENING)) as u8, number % 10_000))
        .collect();
    let (log, mut head) = (live_through(&happenings).log, Head::default());
    let seal = |entries: &Vec<Entry>| {
        head.seal(
            &entries.iter().flat_map(encode).collect::<Vec<u8>>(),
            entries.iter().filter_map(as_record).count() as u64,
        )
    };
    std::fs::write(frames_path, encode(&log.iter().flat_map(seal).collect::<Vec<_>>())).unwrap();
    std::fs::write(events_path, events(&log)).unwrap();
}

#[test]
fn a_recorded_log_still_opens_whole() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let (frames_path, events_path) = (fixtures.join("format-2.frames"), fixtures.join("format-2.jsonl"));
    if std::env::var_os("WEIR_RECORD").is_some() {
        record(&frames_path, &events_path);
    }
    let (frames, mut chain): (Vec<Vec<u8>>, _) =
        (decode(&std::fs::read(frames_path).unwrap()).unwrap(), ChainReader::default());
    let commits = (1..).zip(&frames).filter_map(|(sequence, frame)| chain.read(sequence, frame).unwrap());
    let log: Vec<Vec<Entry>> = commits.map(|entries| entries.into_iter().map(|(entry, _)| entry).collect()).collect();
    assert!(events(&log) == std::fs::read_to_string(events_path).unwrap(), "the events differ");

    let (mut state, disk) = (State::default(), Disk::default());
    fold(&mut state, &disk, &log);
    assert_eq!(state.live.clock.position, chain.head.position);
    assert!(!state.live.runs.is_empty() && State::restore(&disk).live == state.live);
}
