//! OpenTelemetry traces. What they hold is read from a real receiver, and an endpoint stands for one that misbehaves.

use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::support::*;

const TRACE: &str = "4d1f0c9e5b7a48c2a3e6f8091b2c3d4e";
const CALLER_SPAN: &str = "00000000000000c1";

fn traceparent(flags: &str) -> String {
    format!("00-{TRACE}-{CALLER_SPAN}-{flags}")
}

fn exporting_to(url: &str) -> Weir {
    Weir::configure().env("OTEL_EXPORTER_OTLP_ENDPOINT", url).env("OTEL_BSP_SCHEDULE_DELAY", "20")
}

fn receiver() -> Endpoint {
    Endpoint::new(|_| Answer::text(200, ""))
}

struct Rotel {
    port: u16,
    process: Option<Process>,
    directory: TempDir,
}

impl Rotel {
    fn closed() -> Rotel {
        Rotel { port: free_port(), process: None, directory: tempfile::tempdir().unwrap() }
    }

    fn open(&mut self) {
        let mut command = Command::new(std::env::var_os("ROTEL").unwrap_or("rotel-agent".into()));
        command.args([
            "start",
            "--exporter",
            "blackhole",
            "--debug-log",
            "traces",
            "--debug-log-verbosity",
            "detailed",
        ]);
        command.args([
            "--otlp-grpc-endpoint",
            "127.0.0.1:0",
            "--otlp-http-endpoint",
            &format!("127.0.0.1:{}", self.port),
        ]);
        command.arg("--pid-file").arg(self.directory.path().join("pid"));
        self.process = Some(Process::listening(&mut command, self.port, &self.directory.path().join("log")));
    }

    fn weir(&self) -> Weir {
        exporting_to(&format!("http://127.0.0.1:{}", self.port))
    }

    fn printed(&self) -> String {
        std::fs::read_to_string(self.directory.path().join("log")).unwrap()
    }

    /// Each span's fields and attributes, once one called `last` has come.
    fn spans_through(&self, last: &str) -> Value {
        let span = |text: &str| -> Value {
            let lines = text.lines().rev().filter_map(|line| line.trim().trim_start_matches("-> ").split_once(':'));
            lines.map(|(key, value)| (key.trim(), value.trim())).collect()
        };
        let read = || self.printed().split("\nSpan #").skip(1).map(span).collect();
        let is_last = |span: &Value| span["Name"] == last && span["gen_ai.agent.name"].is_string();
        settle(last, read, |spans| spans.items().iter().any(is_last))
    }
}

/// One that was sent again after a crash is the same span.
#[track_caller]
fn named(spans: &Value, name: &str) -> Value {
    let mut found = spans.matching(json!({"Name": name})).items().to_vec();
    found.dedup_by_key(|span| span["ID"].clone());
    Value::from(found).only()
}

#[test]
#[ignore = "needs rotel"]
fn one_trace_runs_from_the_caller_through_tools_and_children_across_a_crash() {
    let mut rotel = Rotel::closed();
    let weir = rotel.weir().env("OTEL_SERVICE_NAME", "agents").env("OTEL_RESOURCE_ATTRIBUTES", "team=a%20b");
    let mut weir = weir.env("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip").started();
    let look = Endpoint::new(|call| Answer::status(if call.index == 0 { 503 } else { 200 }, json!({})))
        .read_tool(&weir, "look");
    let _broken = Endpoint::new(|_| Answer::text(400, "private words")).read_tool(&weir, "broken");
    weir.post("/v1/tools", json!({"name": "ask", "effect": "read", "transport": {"kind": "nats"}})).is(201);
    weir.post(
        "/v1/templates",
        json!({"agentType": "child", "ir": {"name": "Child", "steps": [tool_step("ask", json!({}))]}}),
    )
    .is(201);
    let steps = json!([
        tool_step("look", json!({})).with(quick_retry(2)),
        wait_step("go"),
        for_each(json!([1]), json!({"id": "help", "type": "spawn", "template": "child"})),
        tool_step("broken", json!({})),
    ]);
    let agent = weir.agent(json!({"name": "Parent", "delegation": {"allowedChildTypes": ["child"]}, "steps": steps}));
    let run = weir.with_header("traceparent", &traceparent("01")).begin(&agent, json!({}));
    weir.waits_for(&run, "signal");
    // The receiver has been away so far, and what was meant for it is in no memory now.
    weir.crash_and_rebuild();
    rotel.open();
    wait_until("the first span", || weir.metric("weir_spans_sent_total") == 1.0);
    weir.stop();
    weir.launch();
    let nats = weir.nats();
    let mut calls = nats.subscribe("weir.default.tools.ask");
    weir.signal_run(&run, "go", json!({}));
    let (asked, _) = calls.receive();
    nats.respond(&asked, &[], "1");
    weir.ends(&run, "failed");

    let spans = rotel.spans_through("invoke_agent Parent");
    assert!(spans.items().iter().all(|span| span["Trace ID"] == TRACE), "{spans}");
    let descent = ["invoke_agent Parent", "for_each each", "spawn help", "invoke_agent Child", "execute_tool ask"];
    let innermost = descent
        .iter()
        .fold(CALLER_SPAN.to_owned(), |parent, name| named(&spans, name).has(json!({"Parent ID": parent})).text("ID"));
    assert_eq!(asked.headers.unwrap().get("traceparent").unwrap().as_str(), format!("00-{TRACE}-{innermost}-01"));
    let (root, tool) = (named(&spans, descent[0]), named(&spans, "execute_tool look"));
    assert_eq!(look.calls()[1].header("traceparent"), format!("00-{TRACE}-{}-01", tool.text("ID")));
    tool.has(json!({
        "Parent ID": root["ID"], "gen_ai.operation.name": "Str(execute_tool)", "gen_ai.tool.name": "Str(look)",
        "gen_ai.tool.call.id": format!("Str({})", look.bodies()[0].text("call_id")), "weir.attempts": "Int(2)",
    }));
    let nanoseconds = |time: &Value| time.time().as_nanosecond().to_string();
    let shown = weir.read_run(&run);
    root.has(json!({"Start time": nanoseconds(&shown["created_at"]), "End time": nanoseconds(&shown["ended_at"])}));
    root.has(json!({"gen_ai.agent.id": format!("Str({agent})"), "Status code": "STATUS_CODE_ERROR"}));
    named(&spans, "wait go").has(json!({"Start time": nanoseconds(&shown.step("go")["started_at"])}));
    named(&spans, "execute_tool broken").has(json!({"error.type": "Str(tool_error)"}));
    let printed = json!(rotel.printed());
    printed.mentions("service.name: Str(agents)").mentions("team: Str(a b)").mentions("Name: step.retrying");
    assert!(!rotel.printed().contains("private words"));
}

#[test]
#[ignore = "needs rotel"]
fn a_models_turns_follow_the_conventions_and_hold_text_only_on_request() {
    for (api, captures) in Api::BOTH.into_iter().zip([false, true]) {
        let mut rotel = Rotel::closed();
        rotel.open();
        let replies = [calls(&[("look", r#"{"city": "Narvik"}"#)]), says("Sleet")];
        let model = Endpoint::new(move |request| api.stream(&replies[turn_of(request)], turn_of(request)));
        let weir = rotel.weir().env("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", &captures.to_string());
        let weir = api.configure(weir, &model.url).started();
        let _look = Endpoint::echo().read_tool(&weir, "look");
        weir.run_once(json!([think(json!({"tools": ["look"]}))])).has(json!({"output": "Sleet"}));

        let spans = rotel.spans_through("invoke_agent Test");
        named(&spans, "invoke_agent Test").has(json!({"Parent ID": ""}));
        let step = named(&spans, "model think");
        let turn = json!({
            "Trace ID": step["Trace ID"], "Parent ID": step["ID"], "Kind": "SPAN_KIND_CLIENT",
            "gen_ai.operation.name": "Str(chat)", "gen_ai.request.model": "Str(small)",
            "gen_ai.provider.name": format!("Str({})", format!("{api:?}").to_lowercase()),
            "gen_ai.usage.input_tokens": "Int(10)", "gen_ai.usage.output_tokens": "Int(5)",
        });
        let ending = |reason| turn.with(json!({"gen_ai.response.finish_reasons": format!("Slice(Str({reason}))")}));
        spans.matching(json!({"Name": "chat small"})).has(json!([ending("tool_call"), ending("stop")]));
        named(&spans, "execute_tool look").has(json!({"Parent ID": step["ID"]}));
        assert_eq!(["Oslo", "Narvik", "Sleet"].map(|words| rotel.printed().contains(words)), [captures; 3]);
        assert!(!rotel.printed().contains(MODEL_KEY));
    }
}

#[test]
fn the_callers_trace_comes_in_by_every_door_and_goes_out_to_every_kind_of_work() {
    let receiver = receiver();
    let (weir, scratch) = (exporting_to(&receiver.url).started(), Scratch::new());
    let (traced, look) =
        (weir.with_header("traceparent", &traceparent("01")), Endpoint::echo().read_tool(&weir, "look"));
    let triggers = json!([{"kind": "inbound_webhook"}, {"kind": "message_arrival"}]);
    let agent = weir.agent(json!({"triggers": triggers, "steps": [tool_step("look", json!({}))]}));
    traced.message("general", "hello");
    let hook = weir.read_agent(&agent)["triggers"][0].text("url");
    traced.poke(&hook[hook.find("/hooks/").unwrap()..]).is(202);
    let mut headers = async_nats::HeaderMap::new();
    headers.insert("Traceparent", traceparent("01"));
    let (nats, body) = (weir.nats(), json!({"agent_id": agent}).to_string());
    block_on(nats.client.publish_with_headers("weir.default.in.default.run", headers, body.into())).unwrap();
    look.called(3);
    // A launched agent's child joins the trace, though its spawn names none.
    weir.template("child", json!([tool_step("look", json!({}))]), json!({}));
    let runtime = scratch.script("echo $TRACEPARENT; await never");
    weir.post(
        "/v1/templates",
        json!({"agentType": "boss", "runtimeSpec": runtime, "delegation": {"allowedChildTypes": ["child"]}}),
    )
    .is(201);
    let (boss, _) = traced.spawn(json!({"agentType": "boss"}));
    weir.prints(&boss, TRACE);
    weir.becomes(&boss, "active");
    weir.spawn(json!({"agentType": "child", "parentId": boss}));
    look.called(4).iter().for_each(|call| assert!(call.header("traceparent").contains(TRACE), "{call:?}"));

    let server = mcp::registered(&weir, mcp::echo);
    traced.run(&mcp::caller(&weir, "s__put"), json!({}));
    mcp::requests(&server, "tools/call")[0].body["params"]["_meta"]["traceparent"].mentions(TRACE);
}

#[test]
fn a_tool_name_that_the_model_made_up_is_in_no_span() {
    let (receiver, replies) = (receiver(), [calls(&[("mail_ann_her_diagnosis", "{}"), ("look", "{}")]), says("Sleet")]);
    let model = Endpoint::new(move |request| Api::OpenAi.stream(&replies[turn_of(request)], turn_of(request)));
    let weir = Api::OpenAi.configure(exporting_to(&receiver.url), &model.url).started();
    let _look = Endpoint::echo().read_tool(&weir, "look");
    weir.run_once(json!([think(json!({"tools": ["look"]}))])).has(json!({"output": "Sleet"}));
    let sent = || receiver.calls().iter().map(|call| String::from_utf8_lossy(&call.bytes)).collect::<String>();
    wait_until("the run's span", || sent().contains("invoke_agent Test"));
    let words = ["execute_tool look", "execute_tool (unknown)", "diagnosis", "Oslo", "Sleet"];
    assert_eq!(words.map(|words| sent().contains(words)), [true, true, false, false, false]);
}

#[test]
fn the_sampler_decides_once_for_a_whole_trace() {
    let receiver = receiver();
    let weir = exporting_to(&receiver.url).env("OTEL_TRACES_SAMPLER", "parentbased_traceidratio");
    let weir = weir.env("OTEL_TRACES_SAMPLER_ARG", "0.5").started();
    let (look, agent) = (Endpoint::echo().read_tool(&weir, "look"), weir.agent(json!([tool_step("look", json!({}))])));
    // A header that is malformed begins a trace like none at all.
    for header in [vec!["00-wrong".to_owned(); 40], vec![traceparent("00"), traceparent("01")]].concat() {
        weir.with_header("traceparent", &header).run(&agent, json!({}));
    }
    let sampled: Vec<bool> = look.calls().iter().map(|call| call.header("traceparent").ends_with("-01")).collect();
    assert!(sampled[..40].contains(&true) && sampled[..40].contains(&false) && sampled[40..] == [false, true]);
    let spans = 2.0 * sampled.iter().filter(|is_sampled| **is_sampled).count() as f64;
    wait_until("the spans", || weir.metric("weir_spans_sent_total") >= spans);
    assert_eq!(weir.metric("weir_spans_sent_total"), spans);
}

#[test]
fn a_receiver_that_hangs_or_is_busy_holds_nothing_up_and_loses_nothing() {
    let receiver = Endpoint::new(|call| Answer::text(if call.index < 2 { 503 } else { 200 }, ""));
    receiver.hold();
    let weir = exporting_to(&format!("{}/base/", receiver.url)).env("OTEL_EXPORTER_OTLP_TIMEOUT", "0");
    let weir = weir.env("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20k, x-team = a").started();
    let agent = weir.agent(json!([for_each("{{ range(3000) | list }}", set_step("copy", "{{ item }}"))]));
    weir.run_once(json!([say("first")]));
    let request = &receiver.called(1)[0];
    let headers = ["content-type", "authorization", "x-team"].map(|name| request.header(name));
    assert_eq!(
        (&request.path[..], headers),
        ("/base/v1/traces", ["application/x-protobuf", "Bearer k", "a"].map(String::from))
    );
    // More than a subscriber's queue holds.
    weir.run(&agent, json!({})).has(json!({"status": "completed"}));
    assert_eq!(receiver.count(), 1);
    receiver.release();
    wait_until("every span", || weir.metric("weir_spans_sent_total") == 3_004.0);
    assert_eq!(weir.metric("weir_trace_export_faults_total"), 2.0);
}

#[test]
#[ignore = "needs openssl"]
fn traces_go_over_tls_with_a_certificate_on_each_side() {
    let (scratch, port) = (Scratch::new(), free_port());
    let openssl = |arguments: String| {
        let mut command = Command::new("openssl");
        command.args(arguments.split_whitespace()).current_dir(scratch.path(""));
        command
    };
    for side in ["server", "client"] {
        let request = format!(
            "req -x509 -nodes -newkey rsa:2048 -subj /CN={side} -addext subjectAltName=IP:127.0.0.1
             -addext basicConstraints=CA:FALSE -out {side}.pem -keyout {side}.key"
        );
        finish(&mut openssl(request)).exits(0);
    }
    let serve = format!(
        "s_server -quiet -accept 127.0.0.1:{port} -cert server.pem -key server.key
         -CAfile client.pem -Verify 1 -verify_return_error"
    );
    let _server = Process::listening(openssl(serve).stdin(Stdio::piped()), port, &scratch.path("heard"));
    let files = [("CERTIFICATE", "server.pem"), ("CLIENT_CERTIFICATE", "client.pem"), ("CLIENT_KEY", "client.key")];
    let weir = files.iter().fold(exporting_to(&format!("https://127.0.0.1:{port}")), |weir, (name, file)| {
        weir.env(&format!("OTEL_EXPORTER_OTLP_{name}"), scratch.path(file).to_str().unwrap())
    });
    let weir = weir.started();
    weir.run_once(json!([say("hello")]));
    let heard = || String::from_utf8_lossy(&std::fs::read(scratch.path("heard")).unwrap()).into_owned();
    wait_until("the request", || heard().contains("POST /v1/traces"));
}

#[test]
fn spans_that_a_receiver_rejects_are_reported_and_not_sent_again_and_an_odd_boolean_is_false() {
    // A partial success: one span, for the reason "too old".
    let receiver = Endpoint::new(|_| Answer::text(200, "\x0a\x0b\x08\x01\x12\x07too old"));
    let weir = exporting_to(&receiver.url).env("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1").env("OTEL_SDK_DISABLED", "0");
    let weir = weir.env("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "yes").started();
    weir.run_once(json!([say("hello")]));
    wait_until("both rejections", || weir.metric("weir_trace_export_faults_total") == 2.0);
    assert_eq!((weir.metric("weir_spans_sent_total"), receiver.count()), (0.0, 2));
    json!(weir.output()).mentions("rejected 1 of 1 spans").mentions("too old");
    assert_eq!(weir.output().matches("counts as false").count(), 2);
}

#[test]
fn with_traces_off_nothing_is_kept_or_passed_on() {
    let receiver = receiver();
    for weir in [Weir::configure(), exporting_to(&receiver.url).env("OTEL_SDK_DISABLED", "TRUE")] {
        let weir = weir.started();
        let (look, agent) =
            (Endpoint::echo().read_tool(&weir, "look"), weir.agent(json!([tool_step("look", json!({}))])));
        weir.with_header("traceparent", &traceparent("01")).run(&agent, json!({}));
        assert_eq!(look.calls()[0].header("traceparent"), "");
        let (trace_id, backup) = (hex::decode(TRACE).unwrap(), weir.path("backup"));
        weir.cli(&["backup", backup.to_str().unwrap()]).exits(0);
        assert!(!std::fs::read(backup).unwrap().windows(16).any(|bytes| bytes == trace_id));
    }
    assert_eq!(receiver.count(), 0);
}

#[test]
fn a_setting_that_cannot_be_honoured_stops_the_start_and_is_named() {
    let receiver = receiver();
    for (name, value, said) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "only http/protobuf"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "127.0.0.1", "must be a URL"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "hunter2", "key=value"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "/nonexistent/ca.pem", "cannot read"),
        ("OTEL_TRACES_EXPORTER", "zipkin", "otlp"),
        ("OTEL_TRACES_SAMPLER", "always", "always_on"),
        ("OTEL_PROPAGATORS", "b3", "tracecontext"),
    ] {
        let refusal = finish(&mut exporting_to(&receiver.url).env(name, value).serve_command()).exits(1).stderr;
        assert!(refusal.contains(name) && refusal.contains(said) && !refusal.contains("hunter2"), "{refusal}");
    }
}
