//! How model servers differ from one another, and a real one.

use std::process::Command;

use crate::support::*;

#[test]
fn the_calls_that_are_there_count_whatever_their_index_or_the_finish_reason() {
    let (weir, model) = Api::OpenAi.serve(|request| {
        let piece = |call: Value| chunk(json!({"tool_calls": [call.with(json!({"index": 0}))]}), None);
        match turn_of(request) {
            0 => event_stream([
                piece(json!({"id": "a", "function": {"name": "look", "arguments": "{\"n\""}})),
                piece(json!({"id": "a", "function": {"name": "look", "arguments": ":1}"}})),
                piece(json!({"id": "b", "function": {"name": "look", "arguments": "{\"n\":"}})),
                piece(json!({"function": {"arguments": "2}"}})),
                piece(json!({"id": "", "function": {"name": "look", "arguments": "{\"n\":3}"}})),
                chunk(json!({}), Some("stop")),
            ]),
            1 => Answer::ok(json!({"choices": [{"finish_reason": "stop", "message": {"content": null,
                "tool_calls": [{"id": "c", "function": {"name": "look", "arguments": {"n": 4}}}]}}]})),
            _ => event_stream([chunk(json!({"content": "Done."}), Some("tool_calls"))]),
        }
    });
    let look = Endpoint::echo().read_tool(&weir, "look");
    let run = weir.run_once(json!([think(json!({"tools": ["look"]}))]));
    run.has(json!({"output": "Done."})).step("think[2].model").has(json!({"output": {"tokens_estimated": true}}));
    assert!(run["tokens"]["input"].as_u64() > Some(0));
    let results = json!([["a", {"n": 1}], ["b", {"n": 2}], ["call_0_2", {"n": 3}], ["c", {"n": 4}]]);
    assert_eq!((Api::OpenAi.results(&model.calls()[2]), look.count()), (results, 4));
}

#[test]
fn a_providers_opaque_fields_go_back_after_a_restart() {
    let signed = json!({"id": "a", "type": "function", "function": {"name": "pay", "arguments": "{}"},
        "extra_content": {"google": {"thought_signature": "c2ln"}}});
    let used = json!({"type": "tool_use", "id": "a", "name": "pay", "input": {}});
    let start = |index, block: &Value| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta = |delta: Value| json!({"type": "content_block_delta", "index": 0, "delta": delta});
    let cases = [
        (
            Api::OpenAi,
            vec![
                chunk(json!({"reasoning_content": "Hm"}), None),
                chunk(
                    json!({"reasoning_content": "m.", "tool_calls": [signed.with(json!({"index": 0}))]}),
                    Some("tool_calls"),
                ),
            ],
            json!({"role": "assistant", "content": null, "reasoning_content": "Hmm.", "tool_calls": [signed]}),
        ),
        (
            Api::Anthropic,
            vec![
                start(0, &json!({"type": "thinking", "thinking": ""})),
                delta(json!({"type": "thinking_delta", "thinking": "Hmm."})),
                delta(json!({"type": "signature_delta", "signature": "c2ln"})),
                start(1, &json!({"type": "text", "text": "Paying."})),
                start(2, &used),
                json!({"type": "message_stop"}),
            ],
            json!({"role": "assistant", "content": [
                {"type": "thinking", "thinking": "Hmm.", "signature": "c2ln"}, {"type": "text", "text": "Paying."}, used]}),
        ),
    ];
    for (api, events, sent_back) in cases {
        let whole =
            json!({"content": [{"type": "text", "text": "Paid."}], "choices": [{"message": {"content": "Paid."}}]});
        let (mut weir, model) =
            api.serve(
                move |request| {
                    if turn_of(request) == 0 { event_stream(events.clone()) } else { Answer::ok(whole.clone()) }
                },
            );
        let _pay = Endpoint::echo().write_tool(&weir, "pay");
        let run = weir.run_once(json!([think(json!({"tools": ["pay"]}))])).id();
        weir.crash_and_rebuild();
        weir.decide(&run, "approve");
        weir.ends(&run, "completed").has(json!({"output": "Paid."}));
        assert_eq!(model.calls()[1].body["messages"][1], sent_back);
    }
}

#[test]
#[ignore = "needs llama.cpp and a model: see .ci/parts/llama.sh"]
fn llama_cpp_calls_a_tool_and_keeps_to_a_schema() {
    let [program, file] =
        ["WEIR_TEST_LLAMA_SERVER", "WEIR_TEST_LLAMA_MODEL"].map(|name| std::env::var(name).expect(name));
    let folder = tempfile::tempdir().unwrap();
    let (log, template) =
        (folder.path().join("llama.log"), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/llama/chat.jinja"));
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let mut command = Command::new(program);
    command.args([
        "-m",
        &file,
        "--host",
        "127.0.0.1",
        "--port",
        &port,
        "--api-key",
        MODEL_KEY,
        "--chat-template-file",
        template,
    ]);
    let mut llama = Process::spawn(command.args("--jinja -c 4096 -np 1 -t 1 --temp 0".split(' ')), &log);
    wait_until("llama.cpp to listen", || {
        let output = std::fs::read_to_string(&log).unwrap();
        assert_eq!(llama.exit_status(), None, "{output}");
        output.contains("listening on")
    });
    let schema = json!({"type": "object", "properties": {"city": {"type": "string", "enum": ["Paris", "Rome"]}},
        "required": ["city"], "additionalProperties": false});
    for api in Api::BOTH {
        let weir = api.configure(Weir::configure(), &format!("http://127.0.0.1:{port}"));
        let weir = weir.env("WEIR_MODEL_MAX_OUTPUT_TOKENS", "96").started();
        let about = json!({"effect": "read", "input_schema": schema});
        let weather = Endpoint::new(|_| Answer::ok(json!("It is sunny. Say so."))).tool(&weir, "weather", about);
        // A model this small calls a tool only when it is shown how.
        let messages = json!([
            {"role": "user", "content": "Call weather for Rome."},
            {"role": "assistant", "content": "<tool_call>\n{\"name\": \"weather\", \"arguments\": {\"city\": \"Rome\"}}\n</tool_call>"},
            {"role": "user", "content": "Call weather for Paris."},
        ]);
        let step = json!({"id": "think", "type": "model", "messages": messages, "tools": ["weather"], "max_turns": 2});
        let run = weir.run_once(json!([step]));
        run.step("think[0].call-1").has(json!({"status": "completed", "args": {"city": "Paris"}}));
        assert_eq!(weather.args()[0], json!({"city": "Paris"}));
        // What it makes of the result is beyond a test. That the server took it shows in the tokens that it read.
        let turn = |id| run.step(id).has(json!({"status": "completed", "output": {"tokens_estimated": null}})).clone();
        assert!(
            turn("think[1].model")["tokens"]["input"].as_u64() > turn("think[0].model")["tokens"]["input"].as_u64()
        );
        weir.assert_replays(&run.id());
        if api == Api::OpenAi {
            let step = think(json!({"prompt": "Which city is the capital of France?", "output_schema": schema}));
            weir.run_once(json!([step])).has(json!({"output": {"city": "Paris"}}));
        }
    }
}

#[test]
fn one_runs_rate_limit_holds_back_the_others() {
    let (weir, model) = Api::OpenAi.serve(|request| match request.index {
        0 => Answer::status(429, json!({})).header("retry-after", "2"),
        _ => Api::OpenAi.stream(&says("Now."), 0),
    });
    let agent = weir.agent(json!([think(json!({"retry": {"max_attempts": 1}}))]));
    weir.run(&agent, json!({})).has(failure("model_error"));
    weir.run(&agent, json!({})).has(json!({"output": "Now."}));
    assert!(model.calls()[1].at >= model.calls()[0].at + seconds(2));
}

#[test]
fn a_frozen_leader_that_wakes_sends_no_turn_that_it_was_holding_back() {
    let model = Endpoint::new(|request| match request.index {
        0 => Answer::status(429, json!({})).header("retry-after", "5"),
        _ => Api::OpenAi.stream(&says("Now."), 0),
    });
    let broker = Broker::start();
    let [frozen, successor] = [(); 2].map(|()| Api::OpenAi.configure(broker.worker(), &model.url).started());
    let agent = frozen.agent(json!([think(json!({"retry": {"max_attempts": 1}}))]));
    frozen.run(&agent, json!({})).has(failure("model_error"));
    let held_back = frozen.begin(&agent, json!({}));
    frozen.signal(rustix::process::Signal::STOP);
    model.called(2);
    successor.ends(&held_back, "completed");
    wait_for_clock(model.calls()[0].at + seconds(6));

    frozen.signal(rustix::process::Signal::CONT);
    wait_until("it to follow", || frozen.fetch("/readyz").status == 200);
    frozen.run(&agent, json!({})).has(json!({"output": "Now."}));
    assert_eq!(model.count(), 3);
}

#[test]
fn cancelling_a_run_hangs_up_on_the_model() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let weir =
        Api::OpenAi.configure(Weir::configure(), &format!("http://{}", listener.local_addr().unwrap())).started();
    let run = weir.begin(&weir.agent(json!([think(json!({}))])), json!({}));
    listener.set_nonblocking(true).unwrap();
    let (mut connection, _) = eventually("the request", || listener.accept().ok());
    connection.set_nonblocking(false).and(connection.set_read_timeout(Some(PATIENCE))).unwrap();
    connection.peek(&mut [0]).unwrap();
    weir.poke(&format!("/v1/runs/{run}/cancel")).is(200);
    std::io::copy(&mut connection, &mut std::io::sink()).expect("the end of the connection");
}
