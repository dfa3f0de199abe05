from django_durable_sched import outbox
from tests.support.gate import Gate


def say(event):
    print(f"printed by the {event.topic}")
    Gate("never").pass_through()


outbox.handler("thread")(say)
outbox.handler("subprocess", timeout=120)(say)
