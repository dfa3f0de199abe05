"""Migration operations that a running site does not notice. Released migrations import them, so none may move."""

import time
from typing import Any

from django.db import OperationalError, migrations, transaction
from django.db.migrations.operations.base import Operation

_GIVE_UP_AFTER = 600


class LockTables(Operation):
    """Take the locks that the rest of an atomic migration needs, a moment at a time.

    While an ALTER TABLE waits for one long transaction, every other statement on the table waits behind it.
    """

    reduces_to_sql = False

    def __init__(self, *models: str) -> None:
        self.models = models

    def state_forwards(self, app_label: str, state: Any) -> None:
        pass

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        connection, deadline = schema_editor.connection, time.monotonic() + _GIVE_UP_AFTER
        models = [from_state.apps.get_model(app_label, name) for name in self.models]
        if connection.vendor != "postgresql" or not self.allow_migrate_model(connection.alias, models[0]):
            return
        tables = ", ".join(schema_editor.quote_name(model._meta.db_table) for model in models)
        while True:
            try:
                with transaction.atomic(using=connection.alias), connection.cursor() as cursor:
                    cursor.execute("SET LOCAL statement_timeout = '300ms'")
                    cursor.execute(f"LOCK TABLE {tables} IN ACCESS EXCLUSIVE MODE")
                    cursor.execute("SET LOCAL statement_timeout = DEFAULT")
                return
            except OperationalError as error:
                if time.monotonic() > deadline:
                    raise OperationalError(f"{tables} stayed in use. End the long transactions, and retry.") from error
                time.sleep(0.7)

    def database_backwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        pass

    def describe(self) -> str:
        return f"Lock {', '.join(self.models)}"


class AddIndexConcurrently(migrations.AddIndex):
    """For a migration that is not atomic. It can be run again after it was interrupted."""

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        connection, model = schema_editor.connection, to_state.apps.get_model(app_label, self.model_name)
        if not self.allow_migrate_model(connection.alias, model):
            return
        options = {"concurrently": True} if connection.vendor == "postgresql" and not connection.in_atomic_block else {}
        # An interrupted build leaves an index that is not valid.
        schema_editor.execute(f"DROP INDEX {'CONCURRENTLY' if options else ''} IF EXISTS {self.index.name}")
        schema_editor.add_index(model, self.index, **options)
