//! The console's files, its sign-in links and its sessions. What a browser does with them is in `tests/console`.

use crate::support::*;

fn code_in(text: &str) -> Option<String> {
    Some(text.split_once("/#/sign-in/")?.1.split_whitespace().next()?.to_owned())
}

fn new_code(holder: &Client) -> String {
    code_in(&holder.poke("/v1/sign-in-links").is(201).text("path")).unwrap()
}

fn sign_in(server: &Client, bearer: &str) -> Client {
    server.with_key(&server.with_key(bearer).poke("/v1/sessions").is(201).text("token"))
}

#[test]
fn the_consoles_files_need_no_key_and_come_under_a_strict_policy() {
    let weir = Weir::start();
    let stranger = weir.with_key("");
    let page = stranger.fetch("/");
    assert_eq!((page.status, page.header("content-type")), (200, "text/html; charset=utf-8"));
    let policy = page.header("content-security-policy");
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    let script = stranger.fetch("/console/main.js");
    assert_eq!(script.header("content-type"), "text/javascript; charset=utf-8");
    assert_eq!(stranger.with_header("if-none-match", script.header("etag")).fetch("/console/main.js").status, 304);
    for path in ["/console/nothing.js", "/console/types.d.ts", "/console/..%2F..%2Feslint.config.js"] {
        stranger.fetch(path).refused(404, "file_not_found");
    }
}

#[test]
fn the_link_that_serve_prints_works_once_even_after_a_rebuild_and_is_no_key() {
    let mut weir = Weir::start();
    let code = eventually("the link", || code_in(&weir.output()));
    assert!(!weir.output().contains(weir.key()));
    weir.with_key(&code).fetch("/v1/whoami").refused(401, "unauthorized");
    weir.with_key(&format!("{code}0")).poke("/v1/sessions").refused(401, "unauthorized").mentions("is not one");
    let session = sign_in(&weir, &code);
    session.get("/v1/whoami").has(json!({"role": "admin"}));

    weir.crash_and_rebuild();
    weir.with_key(&code).poke("/v1/sessions").refused(401, "unauthorized").mentions("has been used");
    session.get("/v1/whoami");
    sign_in(&weir, &code_in(&weir.cli(&["console"]).exits(0).stdout).unwrap());
}

#[test]
fn serve_prints_no_link_where_its_output_is_likely_to_be_logged() {
    let setups =
        [("WEIR_LISTEN", "0.0.0.0:0"), ("INVOCATION_ID", "1"), ("JOURNAL_STREAM", "8:1"), ("WEIR_LOG_FORMAT", "json")];
    for (name, value) in setups {
        let (weir, mut command) = (Weir::configure(), weir_command());
        command.arg("serve").arg("--data").arg(weir.data()).env("WEIR_LISTEN", "127.0.0.1:0").env(name, value);
        let _serving = Process::spawn(&mut command, &weir.path("serve.log"));
        wait_until("word of the console", || weir.output().contains("`weir console` prints a link"));
        assert_eq!(code_in(&weir.output()), None, "{name}");
    }
}

#[test]
fn of_browsers_that_race_for_a_link_on_two_workers_one_gets_in() {
    let broker = Broker::start();
    let workers = [broker.worker().started(), broker.worker().started()];
    let code = new_code(&workers[0]);
    let tokens: Vec<String> = std::thread::scope(|scope| {
        let browsers = workers.iter().cycle().take(8).map(|worker| worker.with_key(&code));
        let racers: Vec<_> = browsers.map(|browser| scope.spawn(move || browser.poke("/v1/sessions"))).collect();
        let replies = racers.into_iter().map(|racer| racer.join().unwrap());
        replies.filter(|reply| reply.status != 401).map(|reply| reply.is(201).text("token")).collect()
    });
    let [token] = &tokens[..] else { panic!("{} got in", tokens.len()) };
    workers[1].with_key(token).get("/v1/whoami");
    workers[0].with_key(token).delete("/v1/sessions/current").is(204);
    workers[1].with_key(token).fetch("/v1/whoami").refused(401, "unauthorized").mentions("has ended");
    assert!(workers.iter().all(|worker| !worker.output().contains("weir_link_")));
}

#[test]
fn a_session_has_its_keys_rights_and_ends_with_it() {
    let weir = Weir::start();
    let viewer = weir.user("viewer", "acme", "auditor");
    let (session, unused_code) = (sign_in(&weir, viewer.key()), new_code(&viewer));
    let identity = session.get("/v1/whoami");
    assert_eq!(identity, viewer.get("/v1/whoami"));
    assert_eq!(sign_in(&weir, &new_code(&viewer)).get("/v1/whoami"), identity);
    session.post("/v1/agents", ir(json!([say("hi")]))).refused(403, "forbidden");
    let agent = weir.as_agent(&weir.agent(json!([say("hi")])));
    for path in ["/v1/sessions", "/v1/sign-in-links"] {
        session.poke(path).refused(403, "forbidden");
        agent.poke(path).refused(403, "forbidden");
    }
    viewer.delete("/v1/sessions/current").refused(409, "not_a_session");

    weir.delete(&format!("/v1/keys/{}", identity.text("key_id"))).is(204);
    session.fetch("/v1/whoami").refused(401, "unauthorized");
    weir.with_key(&unused_code).poke("/v1/sessions").refused(401, "unauthorized");
}
