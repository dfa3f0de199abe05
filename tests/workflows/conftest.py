import pytest

from django_durable_sched import outbox


@pytest.fixture
def squares():
    """Registers "square", which is dead for a number in `broken`. `ran` has each call's number."""

    class Squares:
        def __init__(self):
            self.ran, self.broken = [], set()

        def __call__(self, event):
            self.ran.append(event.payload)
            if event.payload in self.broken:
                raise outbox.Abort(f"{event.payload} is broken")
            return event.payload**2

        def calls(self, *numbers, **options):
            return [outbox.Call("square", n, **options) for n in numbers]

    return outbox.handler("square")(Squares())
