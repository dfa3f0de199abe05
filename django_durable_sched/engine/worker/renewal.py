"""A worker's heartbeat and the renewal of its leases, on a thread and a connection that nothing else can hold up."""

from time import monotonic

from ..._core import conf
from ...store import Database
from ...store.queue import leases
from ..processes.heartbeat import Heartbeat, beat_seconds
from ..processes.loop import Loop
from .claiming.lane import Work


class Renewer(Loop):
    def __init__(self, db: Database, heartbeat: Heartbeat, leased: set[Work]) -> None:
        super().__init__(db, "The heartbeat")
        self._heartbeat, self._leased = heartbeat, leased
        self._renewed_at = monotonic()

    @property
    def overdue(self) -> bool:
        return monotonic() > self._renewed_at + 1.5 * beat_seconds()

    def step(self) -> float:
        started = monotonic()
        claims = [claim for work in self._leased.copy() for claim in work.claims]
        renewed = leases.renew(self.db, claims, conf.get().worker_lease) if claims else set()
        # The site may hold a row for longer than a lease. Named here, its event is not rescued when it lets go.
        self._heartbeat.node.unrenewed = [claim.id for claim in claims if claim.id not in renewed]
        self._heartbeat.beat()
        self._renewed_at = started
        return beat_seconds()

    def close(self) -> None:
        self._heartbeat.leave()
