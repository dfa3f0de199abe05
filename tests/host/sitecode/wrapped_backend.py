"""A database backend like django-db-geventpool's: PostgreSQL's, with an option that the driver would refuse."""

from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params):
        return super().get_new_connection({name: value for name, value in conn_params.items() if name != "MAX_CONNS"})
