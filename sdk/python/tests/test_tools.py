import asyncio
import json
import os
import subprocess

import nats
import pytest
from conftest import agent_of, until

from weir import WeirClient, WeirError
from weir.tools import Call, Tools

WORKER = '''
import asyncio, os, signal, time
from dataclasses import dataclass
from typing import Literal
from weir.tools import Call, ToolError, Tools

tools = Tools()

@dataclass
class Line:
    price: float
    count: int = 1

@tools.tool(effect="read")
def total(lines: list[Line], currency: Literal["EUR", "USD"] = "EUR") -> str:
    """Adds up an order."""
    return f"{sum(line.price * line.count for line in lines)} {currency}"

@tools.tool(effect="read")
async def busy_once(call: Call) -> list[int | str]:
    if call.attempt == 1:
        raise ToolError("busy", 429, retry_after=0)
    return [call.attempt, call.run_id]

@tools.tool(effect="read")
def refuse(message: str) -> None:
    raise ToolError(message)

@tools.tool(effect="read")
def huge():
    return "x" * 2_000_000

@tools.tool
def crash() -> int:
    return 1 // 0

meeting = asyncio.Barrier(3)

@tools.tool(effect="read")
async def meet() -> int:
    return await meeting.wait()

@tools.tool
def stop_worker() -> str:
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(0.3)
    return "finished"

tools.serve()
'''


@pytest.fixture
def weir(server):
    with WeirClient(server.url, server.key, tenant="tools") as client:
        yield client


@pytest.fixture
def worker(weir, server, program):
    environment = {**os.environ, "WEIR_DATA": str(server.data), "WEIR_TENANT": weir.tenant}
    with subprocess.Popen(program(WORKER), env=environment) as process:

        def is_registered():
            assert process.poll() is None, "the worker ended"
            return ("stop_worker", weir.tenant) in [(t["name"], t["tenant_id"]) for t in weir.items("/v1/tools")]

        try:
            until(is_registered)
            yield process
        finally:
            process.terminate()
            weir.request("DELETE", "/v1/tools/stop_worker")


def call(weir, tool, args=None, **step):
    guards = {"capabilities": {tool: {"level": "auto_act_limited"}}}
    agent = weir.create_agent(agent_of({"type": "tool", "tool": tool, "args": "{{ input }}", **step}, guards=guards))
    return weir.run(agent.id, args, timeout=60)


def test_a_function_is_described_by_its_types_and_called_with_them(weir, worker):
    tool = weir.request("GET", "/v1/tools/total")
    assert (tool["description"], tool["effect"]) == ("Adds up an order.", "read")
    assert (tool["input_schema"]["required"], tool["output_schema"]) == (["lines"], {"type": "string"})
    assert call(weir, "total", {"lines": [{"price": 1.5, "count": 2}, {"price": 1}]}).output == "4.0 EUR"
    assert call(weir, "total", {"lines": [], "currency": "GBP"}).error.code == "invalid_arguments"


def test_each_kind_of_failure_reaches_the_run(weir, worker):
    retried = call(weir, "busy_once", retry={"backoff": "10ms"})
    assert retried.output == [2, retried.id]
    refused = call(weir, "refuse", {"message": "né\r\nNats-Service-Error-Code: 429"})
    assert refused.error.message.endswith("`refuse` answered 400: né Nats-Service-Error-Code: 429")
    assert "over the broker's limit" in call(weir, "huge").error.message
    crashed = call(weir, "crash")
    assert crashed.waiting_for[0].kind == "resolution" and "ZeroDivisionError" in crashed.waiting_for[0].error.message
    weir.resolve(crashed.id, "done", output=4)
    assert weir.wait_for_run(crashed.id).output == 4


def test_calls_overlap_and_the_worker_outlasts_a_restart(weir, server, worker):
    server.kill()
    server.start()
    each = {"type": "for_each", "items": [1, 2, 3], "concurrency": 3}
    agent = weir.create_agent(agent_of({**each, "steps": [{"id": "meet", "type": "tool", "tool": "meet"}]}))
    assert sorted(weir.run(agent.id, timeout=60).output) == [0, 1, 2]


def test_a_stopping_worker_finishes_its_calls(weir, worker):
    assert call(weir, "stop_worker").output == "finished"
    assert worker.wait(60) == 0


def test_a_parameter_without_a_type_is_refused():
    with pytest.raises(TypeError, match="`text` of the tool"):
        Tools().tool(lambda text: text)


def test_a_name_that_another_tenant_serves_is_refused(weir, server):
    other = WeirClient(server.url, server.key, tenant="other")
    other.register_tool({"name": "taken", "transport": {"kind": "nats"}})
    tools = Tools(weir, nats_url=server.nats_url)
    tools.tool(name="taken")(lambda: 1)
    with pytest.raises(WeirError, match="tenant `other` also serves `taken`"):
        asyncio.run(tools.serving().__aenter__())
    assert [tool["tenant_id"] for tool in weir.items("/v1/tools") if tool["name"] == "taken"] == ["other"]


def test_the_broker_may_have_several_urls_and_a_call_has_its_trace(weir, server):
    tools = Tools(weir, nats_url=f"{server.nats_url}, {server.nats_url}")

    @tools.tool
    def traced(call: Call) -> str | None:
        return call.traceparent

    async def ask():
        request = {"args": {}, "call_id": "c", "attempt": 1, "run_id": "r", "agent_id": "a", "tenant_id": None}
        async with tools.serving(), await nats.connect(server.nats_url) as broker:
            return await broker.request(
                "weir.sdk.tools.traced", json.dumps(request).encode(), 60, headers={"traceparent": "t"}
            )

    assert asyncio.run(ask()).data == b'"t"'
