"""Times a run through the SDK against the same request by http.client and json, on the server at WEIR_URL."""

import http.client
import json
import os
import statistics
import time
from typing import Any

from weir import WeirClient

weir = WeirClient()
agent = weir.create_agent({"name": "Echo", "steps": [{"id": "echo", "type": "set", "value": "{{ input }}"}]})
connection = http.client.HTTPConnection(os.environ["WEIR_URL"].removeprefix("http://"))


def by_sdk(value: Any) -> Any:
    return weir.run(agent.id, value).output


def by_http(value: Any) -> Any:
    headers = {"Authorization": f"Bearer {os.environ['WEIR_API_KEY']}", "Idempotency-Key": os.urandom(16).hex()}
    connection.request("POST", f"/v1/agents/{agent.id}/runs?wait=60s", json.dumps({"input": value}).encode(), headers)
    return json.load(connection.getresponse())["output"]


for rows, calls in ((1, 1000), (20_000, 20)):
    value = [{"row": row, "text": "some words to send", "price": row / 7} for row in range(rows)]
    samples: dict[Any, list[tuple[float, float]]] = {by_sdk: [], by_http: []}
    for _ in range(calls):
        for call, taken in samples.items():
            wall, cpu = time.perf_counter(), time.process_time()
            output = call(value)
            taken.append((time.perf_counter() - wall, time.process_time() - cpu))
            assert output == value
            del output
    for call, taken in samples.items():
        wall, cpu = (statistics.median(column) * 1000 for column in zip(*taken))
        print(f"{len(json.dumps(value)):>8} bytes {call.__name__:<8} {wall:8.2f} ms, of which {cpu:7.2f} ms client CPU")
