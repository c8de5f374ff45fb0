import base64
import json

import pytest

from weir import Launched, WeirError

AGENT = """
import os, time
from weir import Launched, UnauthorizedError, WeirClient

me = Launched()
kept = me.token("ledger") == me.token("ledger")
first = me.token("a&b", expires_in=2)
me.renew_credential()
while (second := me.token("a&b", expires_in=2)) == first:
    time.sleep(0.05)
me.emit("counted", {"n": 1})
try:
    old_credential = WeirClient(api_key=os.environ["WEIR_TOKEN"]).get_agent(me.id).status
except UnauthorizedError:
    old_credential = "refused"
me.output({"input": me.input, "kept": kept, "token": second, "old_credential": old_credential})
"""


def test_a_launched_agent_has_its_input_renewed_tokens_and_an_output(weir, program):
    weir.register_template({"agentType": "launched", "runtimeSpec": {"command": program(AGENT)}})
    spawned = weir.spawn("launched", task="größe 🙂")
    run = weir.wait_for_run(spawned.run_id, timeout=60)
    assert run.status == "completed", run.error
    claims = json.loads(base64.urlsafe_b64decode(run.output.pop("token").split(".")[1] + "=="))
    assert (claims["agent_id"], claims["aud"]) == (spawned.agent_id, ["a&b"])
    assert run.output == {"input": {"task": "größe 🙂"}, "kept": True, "old_credential": "refused"}
    assert next(weir.events(agent=spawned.agent_id, type="agent.custom")).data["payload"] == {"n": 1}


def test_outside_weir_it_says_so():
    with pytest.raises(WeirError, match="must be launched by weir"):
        Launched()
