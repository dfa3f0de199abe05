"""The demo on PostgreSQL with `REPLICA_URL`, where a test can hold back the replica and the projection."""

import psycopg
import pytest
from playwright.sync_api import expect

from tests.support import wait_until
from tests.support.postgres import Postgres

from .demo import Demo, order

pytestmark = [pytest.mark.once, pytest.mark.process]


def test_a_customer_sees_their_own_order_in_the_totals_or_is_told_that_they_are_behind(tmp_path, page):
    totals, behind = page.locator(".tally dd"), page.get_by_text("these totals may not include it yet")

    with Postgres() as primary:
        url = primary.create_database("shop")
        with primary.replica() as replica, Demo(tmp_path, DATABASE_URL=url, REPLICA_URL=replica.url("shop")) as demo:

            def counted(server):
                return server.execute("SELECT orders FROM shop_tally", dbname="shop")

            demo.wait_for_output("Shipped order 1 ", timeout=90)
            wait_until(lambda: counted(primary) == [(2,)])
            demo.sign_in(page)
            [(position,)] = primary.execute("SELECT pg_current_wal_lsn()")
            wait_until(lambda: replica.execute("SELECT pg_last_wal_replay_lsn() >= %s", [position]) == [(True,)])
            replica.execute("SELECT pg_wal_replay_pause()")

            with psycopg.connect(url) as obstacle:
                obstacle.execute("SELECT FROM shop_tally FOR UPDATE")
                order(page, "Rooibos", 2)
                expect(page.get_by_role("heading", level=1)).to_have_text("Order 3 Unpaid")
                expect(behind).to_be_visible()
                expect(totals).to_have_text(["2", "3", "€33.00"])

            wait_until(lambda: counted(primary) == [(3,)])
            page.reload()
            expect(totals).to_have_text(["3", "5", "€46.60"])
            expect(behind).to_be_hidden()

            # Without its receipt, the same browser reads the replica, which has yet to hear of the order.
            page.goto("about:blank")
            page.context.clear_cookies(name="write_receipt")
            assert page.request.get(f"{demo.url}/orders/2/").status == 200
            assert page.request.get(f"{demo.url}/orders/3/").status == 404
            assert demo.stop() == 0


def test_a_replica_of_sqlite_is_refused(tmp_path):
    with Demo(tmp_path, REPLICA_URL=f"sqlite:///{tmp_path}/replica.sqlite3") as demo:
        assert demo.wait(60) == 1
        assert "SQLite has no replicas" in demo.output
