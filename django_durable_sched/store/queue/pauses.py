"""The pauses of queues, topics and tenants."""

from collections import defaultdict
from collections.abc import Collection

from ..._core import registry
from ...models import PauseRule
from ..dialects.base import Database
from ..tables import PAUSE

#: The topics that tell of pauses, and those of alerts. No pause holds either.
AUDIT, ALERTS = "sched.work.", "sched.alert."
#: Ids are never used again, so this changes whenever a pause comes or goes.
FINGERPRINT = f"(SELECT coalesce(sum(id), 0) * 1000003 + count(*) FROM {PAUSE})"


class Pauses:
    def __init__(self, rules: Collection[PauseRule]) -> None:
        self._by_tenant: dict[str | None, list[PauseRule]] = defaultdict(list)
        self.count = len(rules)
        for rule in rules:
            self._by_tenant[rule.tenant].append(rule)

    def holding(self, app: str, queue: str, topic: str, tenant: str | None) -> list[PauseRule]:
        """The pauses that hold such events. With no `tenant`, those that hold them for every tenant."""
        if not self.count or topic.startswith((AUDIT, ALERTS)):
            return []
        return [
            rule
            for whose in {tenant, None}
            for rule in self._by_tenant.get(whose, ())
            if app in (rule.app, "") and rule.queue in (None, queue) and registry.matches(rule.topic or "*", topic)
        ]


def read(db: Database, tenant: str | None = None) -> Pauses:
    """Every pause, or those that could hold one tenant's events."""
    rules = db.objects(PauseRule)
    return Pauses(rules if tenant is None else rules.filter(tenant=tenant) | rules.filter(tenant=None))
