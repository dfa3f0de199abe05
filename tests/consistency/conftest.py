import pytest
from django.core.cache import cache

from tests.support.postgres import Postgres

from . import cluster

MIDDLEWARE = "django_durable_sched.consistency.ReadYourWritesMiddleware"
ROUTER = "django_durable_sched.consistency.ReplicaRouter"


@pytest.fixture(autouse=True)
def _empty_cache():
    cache.clear()


@pytest.fixture
def web(settings):
    """The views of `urls`, behind the middleware."""
    settings.ROOT_URLCONF = "tests.consistency.urls"
    settings.MIDDLEWARE = [MIDDLEWARE, *settings.MIDDLEWARE]


@pytest.fixture
def unblocked(django_db_blocker):
    with django_db_blocker.unblock():
        yield


@pytest.fixture(scope="package")
def primary(django_db_blocker, processes):
    with Postgres() as server:
        with django_db_blocker.unblock():
            cluster.migrate(server)
        yield server


@pytest.fixture(scope="package")
def _standby(primary):
    with primary.replica() as server:
        yield server


@pytest.fixture
def routed(settings, unblocked):
    settings.DURABLE_SCHED = {"REPLICAS": ["replica"]}
    settings.DATABASE_ROUTERS = [ROUTER]


@pytest.fixture
def replica(primary, _standby, routed):
    """The server behind the alias "replica". It starts out level with `primary`, and both are empty."""
    if not _standby.running:
        _standby.start()
    cluster.resume(_standby)
    primary.execute("DELETE FROM testapp_ledger; DELETE FROM durable_sched_outboxevent")
    cluster.catch_up(_standby, primary)
    with cluster.databases(default=primary.django_settings(), replica=_standby.django_settings()):
        yield _standby
