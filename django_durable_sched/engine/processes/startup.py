"""What a node waits for before it starts."""

import logging
from collections.abc import Callable

from django.db.migrations.executor import MigrationExecutor

from ...store import Database
from .backoff import Backoff
from .connections import TRANSIENT

logger = logging.getLogger(__name__)

NOT_MIGRATED = "the migrations of durable_sched are not applied. Run: manage.py migrate"


def migrated(db: Database) -> bool:
    executor = MigrationExecutor(db.connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes("durable_sched"))


def when_ready(db: Database, start: Callable[[], object], sleep: Callable[[float], bool]) -> bool:
    """Call `start` once the database answers and is migrated. False: `sleep` said to stop waiting."""
    backoff, told = Backoff(db, "The scheduler"), False
    while True:
        delay = 1.0
        try:
            if migrated(db):
                start()
                return True
            if not told:
                logger.warning("Waiting, because %s", NOT_MIGRATED)
                told = True
        except TRANSIENT as error:
            delay = backoff.failed(error)
        if not sleep(delay):
            return False
