import pytest

from django_durable_sched import outbox
from tests.support.stories import reloaded

from .support import VIEW, WRITE


@pytest.fixture
def acme(api_as, tenants):
    return api_as(*VIEW, *WRITE, tenant="acme")


@pytest.fixture
def parent(sim, runs):
    """An event of acme that gathers three children, of which the last is globex's."""

    @outbox.handler("import")
    def run(event):
        event.step("read", lambda: 3)
        event.gather("chunks", [outbox.Call("work", delay=60, tenant=each) for each in ("acme", "acme", "globex")])

    event = outbox.publish("import", tenant="acme")
    sim.drain()
    return event


def test_an_event_shows_its_steps_and_its_children_are_paged(api, parent):
    shown = api.get(f"events/{parent.id}/").json()
    assert (shown["parent"], shown["why_waiting"][0]["code"]) == (None, "children")
    assert [(step["name"], step["kind"], step["state"], step["total"]) for step in shown["steps"]] == [
        ("read", "step", "done", 0),
        ("chunks", "gather", "waiting", 3),
    ]
    first = api.get(f"events/?parent={parent.id}&page_size=2").json()
    last = api.client.get(first["next"]).json()
    assert ([child["parent"] for child in first["results"] + last["results"]], last["next"]) == ([parent.id] * 3, None)
    assert list(api.get("events/?parent=x").json()) == ["parent"]


def test_a_tenant_sees_neither_a_child_nor_a_parent_of_another(api_as, acme, parent):
    own = acme.get(f"events/?parent={parent.id}").json()["results"]
    assert [(child["tenant"], child["parent"]) for child in own] == [("acme", parent.id)] * 2

    globex = api_as(*VIEW, *WRITE, tenant="globex")
    assert globex.get(f"events/?parent={parent.id}").json()["results"] == []
    [child] = globex.get("events/").json()["results"]
    path = f"events/{child['id']}/"
    answers = [globex.get(path), globex.post(f"{path}cancel/"), globex.post(f"{path}retry/")]
    assert [child["parent"], *(answer.json()["parent"] for answer in answers)] == [None] * 4


def test_a_key_is_resolved_once_and_only_in_the_callers_tenant(sim, api, acme):
    outbox.handler("approve", keep_result=True)(lambda event: event.wait_for("approval", "order/7"))
    events = [outbox.publish("approve", tenant=tenant) for tenant in ("acme", "globex", "")]
    sim.drain()

    def resolve(caller, **body):
        return caller.post("keys/resolve/", {"key": "order/7", **body}).json()

    assert list(resolve(acme, tenant="globex")) == list(resolve(acme, tenant="")) == ["tenant"]
    assert list(resolve(acme, value="\0")) == ["value"]
    assert [resolve(acme, value={"by": by}) for by in ("ada", "bo")] == [{"resolved": True}, {"resolved": False}]
    assert resolve(api, tenant="globex", value=2) == {"resolved": True}
    sim.drain()
    assert [reloaded(event).result for event in events] == [{"by": "ada"}, 2, None]
    assert reloaded(events[2]).state == "pending"


def test_an_event_shows_its_keys_and_its_on_cancel_calls(api, sim):
    @outbox.handler("order")
    def order(event):
        event.on_cancel("release", outbox.Call("stock.release"))
        event.wait_for_any("answer", ["paid", "cancelled"])

    event = outbox.publish("order", tenant="acme")
    sim.drain()

    steps = api.get(f"events/{event.id}/").json()["steps"]
    assert [(step["kind"], step["keys"], step["detail"]) for step in steps] == [
        ("on_cancel", [], "stock.release"),
        ("wait", ["paid", "cancelled"], ""),
    ]
