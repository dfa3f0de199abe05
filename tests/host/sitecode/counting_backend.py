"""A database backend like django-prometheus's, whose cursor runs each statement from a frame of its own."""

from django.db.backends.postgresql import base
from psycopg2.extensions import cursor


class CountingCursor(cursor):
    def execute(self, *args, **kwargs):
        return super().execute(*args, **kwargs)


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params):
        connection = super().get_new_connection(conn_params)
        connection.cursor_factory = CountingCursor
        return connection
