import itertools
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from conftest import ECHO, agent_of

import weir as sdk
from weir import WeirClient

AWKWARD = "a/b?c=d&e#f %2F+é\u2028{}"
TRACE = f"00-{'1' * 32}-{'2' * 16}-01"
FILE_TASK = {"type": "tool", "tool": "create_task", "args": {"title": "x"}}


def test_a_curated_agent_is_installed_previewed_tried_and_forked(weir):
    assert len(weir.templates()) == 10
    agent = weir.install_template("vip-watcher")
    preview = weir.dry_run_agent(agent.id)
    assert ("create_task", "ask") in [(effect.tool, effect.decision) for effect in preview.effects]
    run = weir.test_run(agent.id, "Please send the figures by Friday")
    assert (run.status, run.mode) == ("completed", "test")

    agent.ir["guards"]["capabilities"]["tasks"]["level"] = "disabled"
    assert "refuse" in [effect.decision for effect in weir.dry_run(agent.ir).effects]
    fork = weir.create_agent(agent.ir)
    assert fork.permissions["tasks"]["level"] == "disabled"
    assert [weir.pause_agent(fork.id).status, weir.resume_agent(fork.id).status] == ["paused", "active"]
    weir.revoke_agent(fork.id)
    assert fork.id in [agent.id for agent in weir.agents(status="revoked")]


def test_the_types_have_every_field_that_the_server_sends(weir):
    agent = weir.create_agent(agent_of(FILE_TASK))
    run = weir.run(agent.id)
    pairs = [
        (weir.get_agent(agent.id), weir.request("GET", f"/v1/agents/{agent.id}")),
        (run, sent := weir.request("GET", f"/v1/runs/{run.id}")),
        (run.steps[0], sent["steps"][0]),
        (run.waiting_for[0], sent["waiting_for"][0]),
        (next(weir.approvals()), next(weir.items("/v1/approvals"))),
        (weir.templates()[0], next(weir.items("/v1/agent-templates"))),
        (next(weir.events(run_id=run.id)), next(weir.items(f"/v1/runs/{run.id}/events"))),
    ]
    for typed, plain in pairs:
        assert plain.keys() <= msgspec.to_builtins(typed).keys()


def test_approvals_move_a_waiting_run(weir):
    agent = weir.create_agent(agent_of(FILE_TASK))
    first, second = weir.run(agent.id), weir.run(agent.id)
    asked = {approval.run_id: approval.id for approval in weir.approvals()}
    assert asked[first.id] == first.waiting_for[0].approval_id
    assert weir.approve(asked[first.id], "fine").comment == "fine"
    assert weir.deny(asked[second.id]).status == "denied"
    assert [weir.wait_for_run(run.id).status for run in (first, second)] == ["completed", "failed"]


def test_a_template_is_spawned_in_the_clients_tenant_and_its_run_is_replayed_and_forked(weir):
    weir.register_template({"agentType": "echo", "ir": ECHO})
    spawned = weir.spawn("echo", task="count", input={"to": 3}, user_id="ann")
    assert weir.wait_for_run(spawned.run_id).output == {"task": "count", "to": 3}
    assert weir.get_agent(spawned.agent_id).tenant_id == weir.tenant
    assert weir.replay(spawned.run_id).matches
    edited = agent_of({"type": "set", "value": 7})
    assert weir.replay(spawned.run_id, edited).divergence.step == "s0"
    assert weir.wait_for_run(weir.fork(spawned.run_id, "s0", edited).id).output == 7


def test_waiting_outlasts_one_poll_and_ends_at_its_timeout(weir, monkeypatch):
    monkeypatch.setattr(sdk.client, "_POLL_SECONDS", 0.05)
    assert weir.run(weir.create_agent(agent_of({"type": "sleep", "for": "300ms"})).id).status == "completed"
    run = weir.run(weir.create_agent(agent_of({"type": "sleep", "for": "1h"})).id, timeout=0.2)
    assert run.waiting_for[0].kind == "timer"
    assert weir.cancel_run(run.id).status == "cancelled"


def test_a_test_run_with_no_time_to_wait_tells_the_server_so(weir, server, proxy):
    assert WeirClient(proxy.url, server.key).test_run(weir.create_agent(ECHO).id, timeout=0).mode == "test"
    assert proxy.paths[0].endswith("/test-run?wait=0ms")


def test_waiting_ends_when_the_agent_is_paused(weir):
    agent = weir.create_agent(agent_of({"type": "wait", "signal": "go"}))
    run = weir.start_run(agent.id)
    weir.pause_agent(agent.id)
    assert (run.needs_person, weir.wait_for_run(run.id).needs_person) == (False, True)


def test_a_proxys_page_is_retried(server, proxy):
    proxy.faults.append(502)
    assert WeirClient(proxy.url, server.key).templates()


def test_a_lost_answer_is_asked_for_again_and_the_write_happens_once(weir, server, proxy):
    agent = weir.create_agent(ECHO)
    proxy.faults += ["lose", "lose"]
    run = WeirClient(proxy.url, server.key).run(agent.id, {"n": 1})
    assert len(proxy.keys) == 3 and len(set(proxy.keys)) == 1
    assert [each.id for each in weir.runs(agent.id)] == [run.id]


def test_retries_honour_retry_after_and_end(server, proxy):
    proxy.faults.append(429)
    began = time.monotonic()
    assert WeirClient(proxy.url, server.key).templates()
    assert time.monotonic() - began >= 1

    proxy.faults.append(503)
    with pytest.raises(sdk.UnavailableError, match="Not now"):
        WeirClient(proxy.url, server.key, retry_for=0.5).templates()
    proxy.faults += ["lose"] * 100
    with pytest.raises(sdk.UnreachableError, match=proxy.url):
        WeirClient(proxy.url, server.key, retry_for=0.2).templates()


def test_a_callers_own_key_names_one_write(weir):
    agent = weir.create_agent(ECHO)
    assert len({weir.start_run(agent.id, 1, idempotency_key=AWKWARD + "\r\n").id for _ in range(2)}) == 1
    with pytest.raises(sdk.ConflictError) as raised:
        weir.start_run(agent.id, 2, idempotency_key=AWKWARD + "\r\n")
    assert raised.value.code == "idempotency_conflict"


def test_a_key_goes_as_curl_would_send_it(weir, server, proxy):
    WeirClient(proxy.url, server.key).create_agent(ECHO, idempotency_key="order:42 é/100%\n")
    assert proxy.keys[0].encode("latin-1").decode() == "order:42 é/100%%0A"


def test_chat_keystrokes_and_weirs_own_502_are_not_repeated(weir, server, proxy):
    client = WeirClient(proxy.url, server.key)
    for fault, error in [("lose", sdk.UnreachableError), (504, sdk.UnavailableError)]:
        proxy.faults.append(fault)
        with pytest.raises(error):
            client.chat("nobody", "hi")
        proxy.faults.append(fault)
        with pytest.raises(error):
            client.request("POST", "/v1/agents/nobody/sandbox/terminal", b"ls", query={"rows": 9, "columns": 9})
    with pytest.raises(sdk.UnavailableError) as raised:
        client.request("POST", "/v1/mcp-servers", {"name": "s", "transport": {"kind": "stdio", "command": "false"}})
    assert (raised.value.status, len(proxy.keys)) == (502, 5)


def test_each_call_carries_the_current_trace(server, proxy):
    client = WeirClient(proxy.url, server.key, traceparent=[None, TRACE].pop)
    assert client.templates() == client.templates()
    assert proxy.traces == [TRACE, None]


def test_lists_go_through_every_page(weir, server, proxy):
    agent = weir.create_agent(ECHO)
    with ThreadPoolExecutor(8) as threads:
        started = {run.id for run in threads.map(lambda n: weir.start_run(agent.id, n), range(205))}
    listed = [run.id for run in WeirClient(proxy.url, server.key).runs(agent.id)]
    assert (len(listed), set(listed), len(proxy.keys)) == (205, started, 3)


def test_errors_have_a_class_a_code_and_every_fault(weir, server):
    with pytest.raises(sdk.InvalidError) as raised:
        weir.create_agent({"name": "x", "stepz": [], "persona": 3})
    assert {"/stepz", "/persona"} <= {fault.path for fault in raised.value.errors}
    assert pickle.loads(pickle.dumps(raised.value)).code == "validation_error"
    with pytest.raises(sdk.NotFoundError, match="template_not_found"):
        weir.install_template("no-such")
    with pytest.raises(sdk.UnauthorizedError):
        next(WeirClient(server.url, "wrong").events())
    viewer = weir.request("POST", "/v1/keys", {"role": "viewer", "tenant_id": "acme", "user_id": "ann"})
    with pytest.raises(sdk.ForbiddenError):
        WeirClient(server.url, viewer["key"]).create_agent(ECHO)


def test_text_stays_text_in_paths_and_queries(weir):
    name = AWKWARD.removesuffix("{}")
    run = weir.start_run(weir.create_agent(agent_of({"type": "wait", "signal": name})).id)
    weir.signal(run.id, name, AWKWARD)
    assert weir.wait_for_run(run.id, timeout=30).output == AWKWARD
    assert next(weir.events(run_id=run.id, type="run.completed")).data["output"] == AWKWARD

    for thread in (AWKWARD, "a/b?c=d"):
        weir.request("POST", "/v1/messages", {"thread_id": thread, "sender": "ann", "text": thread})
    assert [message["text"] for message in weir.items("/v1/messages", {"thread_id": AWKWARD})] == [AWKWARD]
    with pytest.raises(sdk.NotFoundError, match="agent_not_found"):
        weir.get_agent("../keys")
    for segment in ("", ".", ".."):
        with pytest.raises(ValueError, match="cannot be an id"):
            weir.runs(segment)
    with pytest.raises(ValueError, match="starts with /"):
        weir.request("GET", "v1/keys")


def test_the_local_server_is_found_and_its_key_goes_nowhere_else(server, proxy, monkeypatch, tmp_path):
    monkeypatch.setenv("WEIR_DATA", str(server.data))
    assert WeirClient().request("GET", "/v1/whoami")["role"] == "admin"
    with pytest.raises(sdk.WeirError, match="needs a key"):
        WeirClient(proxy.url)
    monkeypatch.setenv("WEIR_DATA", str(tmp_path))
    with pytest.raises(sdk.WeirError, match="weir serve"):
        WeirClient()
    (tmp_path / "connection.json").write_text("{")
    with pytest.raises(sdk.WeirError, match="weir serve"):
        WeirClient()


def test_events_resume_across_a_restart_with_none_lost_or_repeated(weir, server):
    agent = weir.create_agent(ECHO)
    weir.run(agent.id)
    # The outage outlasts this client's retries, which do not bound a stream that has once connected.
    events = WeirClient(server.url, server.key, retry_for=0).events(agent=agent.id)
    seen = [next(events)]

    def read_until_revoked():
        seen.extend(itertools.takewhile(lambda event: event.type != "agent.revoked", events))

    with ThreadPoolExecutor() as threads:
        reading = threads.submit(read_until_revoked)
        server.kill()
        server.start()
        weir.run(agent.id)
        weir.revoke_agent(agent.id)
        reading.result(60)
    assert [event.id for event in seen] == [event["id"] for event in weir.items(f"/v1/agents/{agent.id}/events")][:-1]
    assert [event.type for event in seen].count("run.completed") == 2


def test_a_stream_of_the_latest_that_breaks_before_its_first_event_misses_nothing(weir, server, proxy):
    agent = weir.create_agent(ECHO)
    weir.run(agent.id, "too early")
    proxy.faults.append(lambda: weir.run(agent.id, "in the gap"))
    events = WeirClient(proxy.url, server.key).events(agent=agent.id, type="run.completed", after="latest")
    assert next(events).data["output"] == "in the gap"
