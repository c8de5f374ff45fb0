//! `weir verify`, on a log, objects and views that are whole and that are damaged.

use crate::support::*;

const LOG: &str = "WEIR_DEFAULT_LOG";

/// Leaves something in each part of the views, and an object inside another.
fn fill(weir: &Weir) {
    let both = json!({"id": "both", "type": "parallel", "steps": [set_step("large", "{{ input.text }}")]});
    weir.run(&weir.agent(json!([both])), json!({"text": "x".repeat(100_000)})).has(json!({"status": "completed"}));
    weir.begin(&weir.agent(json!([wait_step("never")])), json!({}));
    weir.message("general", "a findable word");
    weir.post("/v1/tasks", json!({"title": "Water the plants"})).is(201);
}

#[track_caller]
fn faults(weir: &Weir) -> Value {
    weir.cli(&["verify", "--json"]).exits(1).json()["faults"].clone()
}

#[test]
fn a_busy_server_verifies_clean_and_so_do_its_rebuilt_views() {
    let mut weir = Weir::start();
    fill(&weir);
    let agent = weir.agent(json!({"triggers": [{"kind": "message_arrival"}], "steps": [set_step("seen", 1)]}));
    // Enough words to fill a segment of the index and begin the next.
    let words: Vec<String> = (0..4_000).map(|number| format!("w{number}")).collect();
    std::thread::scope(|scope| {
        let load = scope.spawn(|| (0..80).for_each(|_| drop(weir.message("busy", &words.join(" ")))));
        while !load.is_finished() {
            weir.cli(&["verify"]).exits(0);
        }
    });
    weir.ended_runs(&agent, 80);
    let findings = weir.cli(&["verify", "--json"]).exits(0).json();
    findings.has(json!({"events": weir.events().items().len(), "faults": []}));
    assert!(findings["objects"].as_u64() >= Some(3), "{findings}");
    assert!(!weir.data().join("views.verify").exists());
    weir.crash_and_rebuild();
    weir.cli(&["verify"]).exits(0);
    weir.user("member", "acme", "ann").poke("/v1/verify").refused(403, "forbidden");
}

#[test]
fn damage_to_each_part_of_the_views_is_found_and_a_rebuild_mends_it() {
    let mut weir = Weir::start();
    fill(&weir);
    // A keyspace, the start of a key in it, words in that key's value, whether it is kept, and what is said of it.
    let damages = [
        ("rows", &b""[..], "Water", false, "lack the row"),
        ("rows", b"", "Water", true, "wrong"),
        ("lists", b"\x02", "", false, "lack event"),
        ("lists", b"\xf0", "general", true, "have the index entry"),
        ("lists", b"\xf0\x07", "", false, "lack the index entry"),
        ("events", b"", "findable", true, "have events 0 to 31 wrong"),
    ];
    // With no unfinished run, a worker starts without reading any event.
    let waiting = weir.get("/v1/runs?status=waiting").only().id();
    weir.poke(&format!("/v1/runs/{waiting}/cancel")).is(200);
    for (keyspace, prefix, words, is_kept, said) in damages {
        weir.cli(&["verify"]).exits(0);
        weir.stop();
        {
            let database = fjall::Database::builder(weir.data().join("views")).open().unwrap();
            let rows = database.keyspace(keyspace, Default::default).unwrap();
            let mut pairs = rows.prefix(prefix).map(|row| row.into_inner().unwrap());
            let (key, value, place) = pairs
                .find_map(|(key, value)| {
                    let place = (0..value.len()).find(|place| value[*place..].starts_with(words.as_bytes()))?;
                    Some((key, value, place))
                })
                .expect(said);
            let altered = [&value[..place], b"X", &value[place + 1..]].concat();
            if is_kept { rows.insert(key, altered) } else { rows.remove(key) }.unwrap();
        }
        weir.launch();
        faults(&weir)[0].has(json!({"part": "views"})).mentions(said);
        weir.crash_and_rebuild();
    }
}

#[test]
fn a_lost_or_altered_object_is_found_and_a_backup_keeps_the_rest() {
    let broker = Broker::start();
    let weir = broker.worker().started();
    fill(&weir);
    let name = weir.events_of("run.started", 1)[0]["data"]["input"].text("$link").replace("/v1/objects/", "");
    let jetstream = broker.connect("private").jetstream();
    let store = block_on(jetstream.get_object_store("WEIR_DEFAULT_OBJECTS")).unwrap();
    block_on(store.put(name.as_str(), &mut &b"\x01\x00\x011"[..])).unwrap();
    faults(&weir).only().has(json!({"part": "object"})).mentions(&name).mentions("altered");
    let chunks = format!("$O.WEIR_DEFAULT_OBJECTS.C.{}", block_on(store.info(&name)).unwrap().nuid);
    block_on(async { jetstream.publish(chunks.clone(), "more".into()).await.unwrap().await }).unwrap();
    faults(&weir).only().mentions(&name).mentions("checksum");
    block_on(block_on(jetstream.get_stream("OBJ_WEIR_DEFAULT_OBJECTS")).unwrap().purge().filter(chunks)).unwrap();
    faults(&weir).only().mentions(&name).mentions("lost its content");
    block_on(store.delete(&name)).unwrap();
    faults(&weir).only().mentions(&name).mentions("is missing");

    let file = weir.path("backup");
    assert!(weir.cli(&["backup", file.to_str().unwrap()]).exits(1).stderr.contains(&name));
    finish(weir_command().arg("restore").arg(file).arg("--data").arg(weir.path("restored"))).exits(0);
}

#[test]
fn an_altered_frame_is_found_and_is_not_backed_up() {
    let broker = Broker::start();
    let mut weir = broker.worker().started();
    fill(&weir);
    weir.stop();
    let nats = broker.connect("private");
    let (frames, config) = (nats.stored(LOG), nats.stream(LOG).unwrap().cached_info().config.clone());
    let jetstream = nats.jetstream();
    block_on(jetstream.delete_stream(LOG)).unwrap();
    block_on(jetstream.create_stream(config)).unwrap();
    let mut altered = 0;
    for (sequence, (subject, mut frame)) in (1..).zip(frames) {
        if let Some(place) = frame.windows(8).position(|bytes| bytes == b"findable") {
            (frame[place], altered) = (b'm', sequence);
        }
        block_on(async { jetstream.publish(subject, frame.into()).await.unwrap().await }).unwrap();
    }
    weir.launch();
    let said = format!("frame {} of the log is unusable", altered + 1);
    faults(&weir).only().has(json!({"part": "log"})).mentions(&said);
    let file = weir.path("backup");
    assert!(weir.cli(&["backup", file.to_str().unwrap()]).exits(1).stderr.contains(&said));
    assert!(!file.exists());
}

#[test]
fn an_election_is_not_taken_for_damage() {
    let mut cluster = Cluster::start();
    let weir = cluster.worker().started();
    fill(&weir);
    let (objects, file) = ("OBJ_WEIR_DEFAULT_OBJECTS", weir.path("backup"));
    // So that the log can be read while the objects cannot.
    while cluster.leader_of("private", objects) == cluster.leader_of("private", LOG) {
        cluster.step_down("private", objects);
    }
    cluster.crash(cluster.leader_of("private", objects));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let answer = eventually("an answer", || Some(weir.poke("/v1/verify")).filter(|reply| reply.status != 503));
            answer.is(200).has(json!({"faults": []}));
        });
        let backup = || Some(weir.cli(&["backup", file.to_str().unwrap()])).filter(|_| file.exists());
        eventually("a backup", backup).exits(0);
    });
}
