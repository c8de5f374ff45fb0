//! What goes through the proxy that `HTTP_PROXY` names.

use crate::support::*;

#[test]
fn a_proxy_carries_calls_to_other_hosts_and_sees_none_to_this_machine() {
    let proxy = Endpoint::new(|_| Answer::ok(json!("by proxy")));
    let [spicedb, receiver, search] = [(); 3].map(|()| Endpoint::new(|_| Answer::ok(json!({"results": []}))));
    let model = Endpoint::new(|_| Api::OpenAi.stream(&says("Sleet"), 0));
    let environment = [("HTTP_PROXY", &proxy.url[..]), ("http_proxy", &proxy.url), ("NO_PROXY", ""), ("no_proxy", "")];
    let weir = environment.iter().fold(Weir::configure(), |weir, (name, value)| weir.env(name, value));
    let weir = Api::OpenAi.configure(weir, &model.url).env("WEIR_SEARCH_URL", &search.url);
    let weir = weir.env("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url).env("OTEL_BSP_SCHEDULE_DELAY", "20");
    let weir = weir.args(&["--spicedb", &spicedb.url]).env("WEIR_SPICEDB_KEY", "preshared").started();

    let _servers = (Endpoint::echo().read_tool(&weir, "near"), mcp::registered(&weir, mcp::echo));
    let far = json!({"name": "far", "effect": "read", "transport": {"kind": "http", "url": "http://tool.invalid/far"}});
    weir.post("/v1/tools", far).is(201);
    let [near, listed, far] = ["near", "s__get", "far"].map(|tool| tool_step(tool, json!({})));
    let steps = json!([near, listed, tool_step("web_search", json!({"query": "a"})), think(json!({})), far]);
    weir.run_once(steps).has(json!({"status": "completed", "output": "by proxy"}));

    let relations = json!([{"resource": "manual:main", "relation": "reader", "subject": "agent:*"}]);
    weir.template("clerk", json!([wait_step("end")]), json!({"authzTemplate": {"spiceDbRelations": relations}}));
    weir.spawn(json!({"agentType": "clerk"}));
    spicedb.called(1);
    receiver.called(1);
    finish(weir.cli_command(&["runs"]).envs(environment)).exits(0);
    assert_eq!(proxy.calls().iter().map(|call| &call.path).collect::<Vec<_>>(), ["/far"]);
}
