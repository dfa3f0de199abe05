import pytest
from django.db import connections

from django_durable_sched import consistency, outbox
from django_durable_sched.consistency import WriteReceipt, parse_lsn, wait_for_fence
from tests.support.postgres import Postgres
from tests.testapp.models import Ledger

from .cluster import catch_up, databases, migrate

pytestmark = [pytest.mark.once, pytest.mark.process, pytest.mark.usefixtures("routed")]


def write(*events):
    Ledger.objects.create(label="order")
    return consistency.receipt(*events)


def clears(receipt, using=None):
    return wait_for_fence(WriteReceipt.from_token(receipt.token()), using=using, timeout=0).cleared


def outrun(server, receipt):
    server.execute("INSERT INTO testapp_ledger (label, value, pid) SELECT '', n, 0 FROM generate_series(1, 20000) n")
    [(lsn,)] = server.execute("SELECT pg_current_wal_flush_lsn()::text")
    assert parse_lsn(lsn) > parse_lsn(receipt.source_lsn)


def as_role(server, role):
    return server.django_settings() | {"USER": role}


def test_a_write_that_a_failover_lost_never_clears_and_one_that_survived_does():
    with Postgres(wal_keep_size="128MB", full_page_writes="on") as old:
        migrate(old)
        old.execute("CREATE ROLE site LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO site")
        # The follower streams from the heir, and so follows it onto the new timeline.
        with old.replica() as heir, heir.replica() as follower:
            with databases(default=old.django_settings(), replica=heir.django_settings()):
                survived = write()
                catch_up(follower, old)
                heir.stop()
                lost = write(outbox.publish("work"))
                heir.start().promote()
                outrun(heir, lost)
                assert not clears(lost, "replica")
                assert clears(survived, "replica")

            with databases(default=old.django_settings(), replica=follower.django_settings()):
                # The deposed primary still has the write, and must not vouch for a standby that has left it.
                catch_up(follower, heir)
                assert not clears(lost, "replica")
            old.stop("immediate")

            # A role without pg_read_all_stats cannot see which timeline a standby is receiving.
            for role in ("postgres", "site"):
                with databases(default=as_role(heir, role), replica=as_role(follower, role)):
                    fresh = write()
                    catch_up(follower, heir)
                    if role == "site":
                        assert not clears(lost, "replica")
                        heir.execute("CHECKPOINT")
                        catch_up(follower, heir)
                        follower.execute("CHECKPOINT")
                    for alias in ("default", "replica"):
                        assert not clears(lost, alias)
                        assert not clears(lost.merge(fresh), alias)
                        assert clears(survived, alias)
                        assert clears(survived.merge(fresh), alias)
                        assert clears(fresh, alias)

            with databases(default=heir.django_settings()):
                # Crash recovery leaves a replay position that lies beyond the lost write.
                heir.stop("immediate")
                heir.start()
                connections.close_all()
                assert not clears(lost)
                assert clears(fresh)


def test_a_position_means_nothing_in_another_cluster(primary):
    with Postgres() as stranger:
        migrate(stranger)
        with databases(default=stranger.django_settings(), other=primary.django_settings()):
            receipt = write()
            primary.execute("SELECT pg_switch_wal()")
            outrun(primary, receipt)
            assert not clears(receipt, "other")
