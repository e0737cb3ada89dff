"""Who is answered, and as which tenant."""

import pytest

from ctxplan.core.settings import Settings
from ctxplan.proxy.access import needs_keys
from ctxplan.store import Store
from ctxplan.store.keys import create_key, revoke_key
from support.protocols import CHAT
from support.script import bash, refs


@pytest.fixture
def keys(rig):
    rig.configure(require_keys=True)
    rig.serve()
    return {tenant: create_key(Store(rig.store.database, tenant), "", "test") for tenant in ("red", "blue")}


def hello(rig, headers, protocol=CHAT, query=""):
    agent = rig.agent(protocol).say("Hello.")
    return rig.http.post(agent.path + query, json=agent.body(), headers=headers)


def test_any_address_beyond_loopback_needs_keys():
    assert all(needs_keys(Settings(host=host)) for host in ("0.0.0.0", "::", "", "192.0.2.1", "proxy.example"))
    assert not any(needs_keys(Settings(host=host)) for host in ("127.0.0.1", "::1", "localhost"))


def test_without_a_valid_key_only_the_probes_answer(rig, keys, some_protocol):
    revoke_key(rig.store.database, keys["blue"], "test")
    for key in ("", "nonsense", keys["red"][:-1] + "x", keys["red"][:-8] + "0" * 8, keys["blue"]):
        response = hello(rig, {"x-ctxplan-key": key}, some_protocol)
        assert response.status_code == 401 and "access key" in response.json()["error"]["message"]
    assert rig.http.get("/v1/models").status_code == rig.http.post("/ctxplan/outcomes").status_code == 401
    assert not (rig.emulator.calls or rig.emulator.other_calls)
    assert rig.http.get("/ctxplan/ready", headers={"host": "proxy.example"}).json() == {"status": "ready"}


@pytest.mark.parametrize("header", ["x-ctxplan-key", "authorization", "x-api-key", "x-goog-api-key"])
def test_a_key_never_reaches_the_upstream(rig, keys, header):
    headers = {"x-api-key": "theirs", header: "Bearer " * (header == "authorization") + keys["red"]}
    assert hello(rig, headers).status_code == 200
    rig.http.get("/v1/models", headers=headers)
    assert hello(rig, headers, query=f"?key={keys['red']}").status_code == 400
    for call in (*rig.emulator.calls, *rig.emulator.other_calls):
        assert keys["red"] not in f"{call.path} {call.headers}"
        assert call.headers.get("x-api-key") == (None if header == "x-api-key" else "theirs")
    assert len(Store(rig.store.database, "red").calls(9)) == len(rig.emulator.other_calls) == 1


def test_a_key_chooses_the_tenant_and_stops_working_at_once(rig, keys):
    rig.script(bash("run api"), "Done.")
    agent = rig.agent(CHAT, headers={"x-ctxplan-key": keys["red"], "x-ctxplan-run": "job"})
    agent.ask()
    found = [bool(Store(rig.store.database, name).artifact(refs(agent.prompts[-1])[0])) for name in (*keys, "default")]
    assert found == [True, False, False]
    outcome = {"run_id": "job", "outcome": "accepted"}
    answers = [
        rig.http.post("/ctxplan/outcomes", json=outcome, headers={"x-ctxplan-key": key}) for key in keys.values()
    ]
    assert [answer.status_code for answer in answers] == [204, 404]
    revoke_key(rig.store.database, keys["red"], "test")
    assert hello(rig, agent.headers).status_code == 401


def test_without_keys_a_web_page_is_refused(rig, proxy):
    origins = ("https://site.example", "null", "http://localhost.site.example", "http://localhost:3000")
    assert [hello(rig, {"origin": origin}).status_code for origin in origins] == [403, 403, 403, 200]


def test_a_tenant_is_not_told_where_the_store_is(rig, keys):
    rig.sql("DROP TABLE statistics")
    response = hello(rig, {"x-ctxplan-key": keys["red"]})
    assert response.status_code == 503 and rig.location not in response.text
