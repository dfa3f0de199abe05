import pytest

from django_durable_sched import outbox
from tests.support.stories import reloaded


@pytest.fixture
def waiting(sched, lenient_sim):
    """An event that has taken more steps than its row holds, has gathered two children, and waits for a key."""

    @outbox.handler("import", keep_result=True)
    def run(event):
        event.step("download", lambda: "x" * 10_000)
        event.gather("chunks", [outbox.Call("work", n) for n in range(2)])
        return event.wait_for("approval", "list-7")

    event = outbox.publish("import", tenant="acme")
    lenient_sim.drain()
    return event


def test_an_event_shows_its_steps_what_it_waits_for_and_no_far_off_year(sched, waiting):
    shown = sched("events", waiting.id)
    assert "waits for the key “list-7”, with no timeout" in shown
    assert [line.split() for line in shown.splitlines()[-3:]] == [
        ["download", "step", "done", "-", "-"],
        ["chunks", "gather", "done", "-", "2", "of", "2", "finished"],
        ["approval", "wait", "waiting", "list-7", "-"],
    ]
    assert "9998" not in shown + sched("events")
    assert [step["key"] for step in sched.json("events", waiting.id)["steps"]] == ["", "", "list-7"]


def test_children_are_listed_by_their_parent_and_name_it(sched, waiting):
    assert f"sched events --parent {waiting.id}" in sched("events", waiting.id)
    children = sched.json("events", "--parent", waiting.id)
    assert [(child["payload"], child["parent"]) for child in children] == [(1, waiting.id), (0, waiting.id)]
    assert ["Parent:", str(waiting.id)] in map(str.split, sched("events", children[0]["id"]).splitlines())
    assert "--parent only goes with --all" in sched.refusal("retry", 1, "--parent", waiting.id)


def test_a_key_is_resolved_once_for_its_tenant(sched, lenient_sim, waiting):
    assert sched("resolve", "list-7") == "Resolved the key 'list-7' of no tenant.\n"
    assert "--value" in sched.refusal("resolve", "list-7", "--tenant", "acme", "--value", "yes")
    assert sched.json("resolve", "list-7", "--tenant", "acme", "--value", '{"ok": true}') == {"resolved": True}
    assert "resolved already" in sched("resolve", "list-7", "--tenant", "acme", "--value", "false")
    lenient_sim.drain()
    assert reloaded(waiting).result == {"ok": True}
