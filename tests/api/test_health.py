from django_durable_sched import outbox
from django_durable_sched.store import database
from tests.support.engine import claim


def test_the_report_lists_long_runs_as_the_schema_says(sim, api):
    sim.advance()
    event = outbox.publish("work")
    claim(database())
    sim.outage(minutes=6)

    [run] = api.get("health/").json()["long_runs"]

    assert run == {"id": event.id, "topic": "work", "queue": "default", "age": 360}
    schemas = api.get("schema/").json()["components"]["schemas"]
    listed = schemas["Health"]["properties"]["long_runs"]["items"]["$ref"].rpartition("/")[2]
    assert sorted(schemas[listed]["required"]) == sorted(run)
