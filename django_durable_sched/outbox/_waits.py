"""The three waits. Each returns what it stored, or stores that it waits and raises `Suspended`."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from .._core import codec, validate
from .._present.lookups import NEVER, UNFINISHED
from ..exceptions import InvalidInput
from ..models.workflow import ENDED
from ..store.queue.events import NewEvent
from ..store.workflows import children, keys, steps
from ..store.workflows.steps import Step
from . import _publish
from ._call import Call
from ._failed import EventFailed, WaitTimedOut
from ._handlers import Abort
from ._steps import Journal

MOST_CHILDREN = 100_000
MOST_DEPTH = 32
MOST_RESULT_BYTES = 16 * 2**20


def sleep(journal: Journal, name: str, until: validate.Duration | datetime) -> None:
    when, step = end_of_sleep(until), journal.begin(name, "sleep")
    if step and step.state in ENDED:
        return
    now = journal.control.persist(journal.db.now)
    end = (step and step.until) or (when if isinstance(when, datetime) else now + when)
    if not step or end <= now:
        journal.store(Step(str(name), "sleep", "done" if end <= now else "waiting", until=end))
    if end > now:
        raise journal.suspend(end)


def end_of_sleep(given: object) -> timedelta | datetime:
    return validate.moment(given, "datetime") if isinstance(given, datetime) else validate.duration(given, "duration")


def wait_for(journal: Journal, name: str, key: str, timeout: validate.Duration | None) -> Any:
    key, limit = validate.name(key, "key"), validate.optional(validate.duration)(timeout, "timeout")
    db, step = journal.db, journal.begin(name, "wait")
    if not (step and step.state in ENDED):
        key = step.key if step else key
        now, resolved_at, value = journal.control.persist(lambda: keys.look_up(db, journal.claim.tenant, key))
        step = step or Step(str(name), "wait", "dirty", key=key, until=None if limit is None else now + limit)
        # By when the key was resolved, not by when a worker got round to the event.
        if resolved_at and resolved_at <= (step.until or NEVER):
            step = journal.store(step._replace(state="done", value=value))
        elif step.until and step.until <= now:
            step = journal.store(step._replace(state="failed"))
        else:
            journal.store(step._replace(state="dirty"))
            raise journal.suspend(step.until or NEVER)
    if step.state == "failed":
        raise WaitTimedOut(f"wait {step.name!r} timed out: the key {step.key!r} was not resolved in time")
    return codec.decode(journal.value_of(step))


def gather(journal: Journal, name: str, calls: Iterable[Call], return_exceptions: bool) -> list[Any]:
    validate.flag(return_exceptions, "return_exceptions")
    step = journal.begin(name, "gather")
    if step is None:
        step = _publish_children(journal, str(name), calls)
    elif step.state not in ENDED:
        with journal.control.ours():
            step = _collect(journal, step)
    if step.state not in ENDED:
        raise journal.suspend(NEVER)
    results = [_result(stored) for stored in json.loads(journal.value_of(step))]
    return results if return_exceptions else raise_first(results)


def raise_first(results: list[Any]) -> list[Any]:
    failures = [each for each in results if isinstance(each, EventFailed)]
    # A sibling that was cancelled says less about what went wrong than one that died.
    if failure := next((each for each in failures if each.state == "dead"), next(iter(failures), None)):
        raise failure
    return results


def _publish_children(journal: Journal, name: str, calls: Iterable[Call]) -> Step:
    # Read first: a generator is the site's code, which may be slow, or take steps of its own.
    db, calls = journal.db, allowed(name, calls)
    # Not tried again here: the commit may have succeeded, and only a replay finds that out.
    with journal.control.ours(), db.transaction():
        step = journal.store(Step(name, "gather", "dirty"), hold=False)
        if not _publish.store_all(db, _children(journal, step, calls)):
            return journal.store(step._replace(state="done", value="[]"))
        if not steps.adopt(db, journal.claim, step.id):
            raise journal.lost(name, "stored")
    return step


def _children(journal: Journal, step: Step, calls: Iterable[Call]) -> Iterator[NewEvent]:
    db, claim = journal.db, journal.claim
    above = children.ancestors(db, claim.id) if claim.parent_id else [claim]
    if len(above) > MOST_DEPTH:
        raise InvalidInput(f"gather {step.name!r} would nest children more than {MOST_DEPTH} deep.", "calls")
    held = {(each.tenant, each.ordering_key) for each in above if each.ordering_key}
    inherited = {name: getattr(claim, name) for name in ("tenant", "project", "queue", "priority")}
    for new in _publish.new_events(db, calls, inherited, parent_id=claim.id, gather_id=step.id):
        if (new.tenant, new.ordering_key) in held:
            raise InvalidInput(
                f"A call to gather has the ordering key {new.ordering_key!r}, and would wait for ever behind the "
                "event that waits for it.",
                field="ordering_key",
            )
        yield new


def allowed(name: str, given: Iterable[Call]) -> list[Call]:
    calls = list(islice(_publish.only(given), MOST_CHILDREN + 1))
    if len(calls) > MOST_CHILDREN:
        raise InvalidInput(f"gather {name!r} has over {MOST_CHILDREN:,} calls. Gather them in groups.", "calls")
    for option in ("key", "debounce"):
        if any(call.options.get(option) is not None for call in calls):
            raise InvalidInput(f"A call to gather has {option}, so its event might not be this one's child.", option)
    return calls


def _collect(journal: Journal, step: Step) -> Step:
    db, parent_id = journal.db, journal.claim.id
    if children.any_unfinished(db, parent_id, step.id):
        return journal.store(step._replace(state="dirty"))
    if (found := children.outcomes(db, parent_id, step.id, MOST_RESULT_BYTES)) is None:
        raise Abort(f"the results of gather {step.name!r} are over 16 MiB in all. Have the children store their data.")
    if any(each.state in UNFINISHED for each in found):  # an operator has just retried one
        return journal.store(step._replace(state="dirty"))
    value = json.dumps([each.text if each.state == "done" else each for each in found], ensure_ascii=False)
    failed = any(each.state != "done" for each in found)
    return journal.store(step._replace(state="failed" if failed else "done", value=value))


def _result(stored: str | list[Any] | None) -> Any:
    if isinstance(stored, list):
        return EventFailed(*stored)
    return None if stored is None else codec.decode(stored)
