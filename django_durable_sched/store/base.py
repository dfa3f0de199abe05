"""What the statements in this package need from a database."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta, timezone
from functools import cache
from itertools import islice
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from django.db import connections, models
from django.db.backends.base.base import BaseDatabaseWrapper

from .. import clock

JOB = "durable_sched_job"
EVENT = "durable_sched_outboxevent"
#: With its name, the ordering key of a job whose runs may not overlap.
JOB_LINE = "sched.job:"
BATCH = 1000
NO_TIME = timedelta(0)
LONG_AGO = datetime(1000, 1, 1, tzinfo=timezone.utc)

Kind = Literal["int", "bool", "text", "uuid", "time", "duration", "json"]
Columns = Mapping[str, tuple[Kind, Sequence[Any]]]
Wake = Literal["leader", "jobs", "events", "notifications"]
SessionState = Literal["idle", "in transaction", "closed"]
_Model = TypeVar("_Model", bound=models.Model)
_Item = TypeVar("_Item")


class Fragment(NamedTuple):
    sql: str
    params: dict[str, Any]


class Database(ABC):
    """One database alias. It holds no state, so threads share it, each on its own connection."""

    #: Ends a SELECT that locks its rows and passes over those that are held.
    SKIP_LOCKED: ClassVar[str]
    #: An equality that the planner does not match to a partial index.
    IS: ClassVar[str]

    def __init__(self, alias: str) -> None:
        self.alias = alias

    @property
    def connection(self) -> BaseDatabaseWrapper:
        return connections[self.alias]

    def objects(self, model: type[_Model]) -> models.QuerySet[_Model]:
        """Every row of a model, on this database."""
        return models.QuerySet(model, using=self.alias)

    def instance(self, model: type[_Model], values: dict[str, Any]) -> _Model:
        """A row that was just inserted, without reading it back. What is not given has its default."""
        row = _defaults(model) | values
        return model.from_db(self.alias, list(row), list(row.values()))

    def query(self, sql: str, **params: Any) -> list[tuple[Any, ...]]:
        with self.connection.cursor() as cursor:
            cursor.execute(sql, self._adapted(params))
            rows: list[tuple[Any, ...]] = cursor.fetchall()
            return rows

    def execute(self, sql: str, **params: Any) -> int:
        """Run a statement and return the number of rows that it changed."""
        with self.connection.cursor() as cursor:
            cursor.execute(sql, self._adapted(params))
            return int(cursor.rowcount)

    def now(self) -> datetime:
        """The database's clock, which decides what is due and what has expired."""
        return clock.simulated() or self._read_clock()

    def now_sql(self, plus: timedelta = NO_TIME) -> str:
        """The same clock as an SQL expression, which saves a round trip and can be compared with an index."""
        return self._time_literal(self.now() + plus)

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """A transaction that will write, or a savepoint in the caller's."""

    @abstractmethod
    def engine_transaction(self) -> AbstractContextManager[None]:
        """A short transaction of the engine's, which the database ends if this process freezes inside it."""

    @abstractmethod
    def lock(self, name: str, *, wait: bool = True) -> bool:
        """Take a fleet-wide lock until the transaction ends. False: someone else has it."""

    @abstractmethod
    def rows(self, alias: str, columns: Columns) -> Fragment:
        """Python lists as a table to select from or join to, in a number of parameters that does not grow."""

    @abstractmethod
    def time(self, expression: str) -> str:
        """Select a time in a form that `to_time` reads, whatever `USE_TZ` and the connection's zone are."""

    @abstractmethod
    def byte_length(self, expression: str) -> str: ...

    @abstractmethod
    def join_each(self, given: str, table: str, rest: str) -> str:
        """Join each row of `given` to its own few rows `e` of a table. `rest` runs from the condition to the LIMIT."""

    @abstractmethod
    def ids_in(self, select: str) -> str:
        """A test on `id` for the ids that a query selects, which are picked once and looked up by index."""

    @abstractmethod
    def try_lock_sql(self, name: str) -> str:
        """A condition that takes a lock until the transaction ends, named by an expression. False: it is held."""

    @abstractmethod
    def lanes_sql(self, spans: str) -> str:
        """A `WITH` clause that defines `lane` as the first ready event of each lane. See `store.ready`."""

    @abstractmethod
    def claimable_sql(self, lanes: str) -> str:
        """A test on `id` that picks, and locks, the next ready events of some lanes. See `store.leases`."""

    @abstractmethod
    def wake(self, what: Wake) -> None:
        """After the commit, tell sleeping nodes to look. It is only a hint: they poll as well."""

    @abstractmethod
    def up_since(self) -> datetime | None:
        """When the database server started, if there is one."""

    @abstractmethod
    def evict(self, node_id: str) -> None:
        """End the sessions of a node that is frozen or gone, and so release its locks."""

    @abstractmethod
    def session_state(self, connection: Any) -> SessionState:
        """What the driver says of an open connection."""

    def leave_pool(self) -> None:  # noqa: B027
        """Stop using Django's connection pool in this process."""

    def name_sessions(self, node_id: str) -> None:  # noqa: B027
        """Mark this process's connections as a node's, so that `evict` finds them."""

    def can_listen(self) -> bool:
        """Whether a node can hear `wake`."""
        return False

    def visible_to_other_threads(self) -> bool:
        """Whether another thread's connection sees what this one does."""
        return not self.connection.in_atomic_block

    def last_visible_event(self) -> int | None:
        """If a transaction sees no event committed after it began: the highest id that it can know of."""
        return None

    @abstractmethod
    def _read_clock(self) -> datetime: ...

    @abstractmethod
    def _time_literal(self, moment: datetime) -> str: ...

    def _adapted(self, params: dict[str, Any]) -> dict[str, Any]:
        return params


@cache
def _defaults(model: type[models.Model]) -> dict[str, Any]:
    return {field.attname: field.get_default() for field in model._meta.concrete_fields}


def to_time(value: Any) -> Any:
    """Read what `Database.time` selected: an aware datetime, or None."""
    if value is None:
        return None
    naive = datetime.fromisoformat(value) if isinstance(value, str) else value
    return naive.replace(tzinfo=timezone.utc)


def columns_of(kinds: Mapping[str, Kind], rows: Sequence[Sequence[Any]]) -> Columns:
    """Turn rows, whose values are in the order of `kinds`, into the columns that `Database.rows` takes."""
    return {name: (kind, values) for (name, kind), values in zip(kinds.items(), zip(*rows, strict=True), strict=True)}


def batches(items: Iterable[_Item], size: int = BATCH) -> Iterator[list[_Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def sized_batches(items: Iterable[_Item], length: Callable[[_Item], int]) -> Iterator[list[_Item]]:
    """Batches bounded in bytes too, given the `length` of an item, so that large payloads make no huge statement."""
    batch: list[_Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += length(item)
        if len(batch) == BATCH or size >= 2_000_000:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
