"""Run by `manage.py test`, since the shop is not an app of the test settings."""

from decimal import Decimal

from django.contrib.auth.models import User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import TestCase
from django.utils import timezone

from django_durable_sched import jobs, outbox, testing
from example_project.shop.models import PriceList, Product
from example_project.shop.prices.reading import read_price, read_rows

CLEAN = "name,price\nRooibos,7.50\nSencha,3\nOolong,4\nThé vert,1234.00\n"
BEFORE, AFTER = [Decimal("6.80"), 5], [Decimal("7.50"), 1234]


class Importing(TestCase):
    def setUp(self):
        Product.objects.bulk_create([Product(name="Rooibos", price="6.80"), Product(name="Thé vert", price=5)])
        self.client.force_login(User.objects.create(username="staff", is_superuser=True))
        simulation = testing.simulate(timezone.now())
        self.sim = simulation.__enter__()
        self.addCleanup(simulation.__exit__, None, None, None)
        jobs.pause("restock")

    def upload(self, text=CLEAN):
        return self.client.post("/prices/", {"file": SimpleUploadedFile("prices.csv", text.encode())}).url

    def then(self, url, *actions, seconds=5):
        for action in actions:
            self.client.post(f"{url}{action}/")
        self.sim.advance(seconds=seconds)
        return PriceList.objects.first().status, [product.price for product in Product.objects.all()]

    def test_prices_change_only_after_the_first_decision_approves(self):
        url = self.upload()
        assert self.then(url, "approve") == ("waiting", BEFORE)  # too early: nobody has seen the summary
        assert self.then(url, "reject", "approve") == ("rejected", BEFORE)
        assert self.then(url := self.upload()) == ("waiting", BEFORE)
        assert self.then(url, "approve", "reject", "cancel") == ("applied", AFTER)

    def test_a_list_expires(self):
        url = self.upload()
        assert self.then(url, seconds=11 * 60) == ("expired", BEFORE)
        assert self.then(url, "approve") == ("expired", BEFORE)

    def test_a_cancel_stops_the_chunks_that_are_left(self):
        url = self.upload(CLEAN + "".join(f"Tea {n},1\n" for n in range(5)))
        self.sim.drain()
        self.assertContains(self.client.get(url), "Checked 2 of 3 chunks")
        assert self.then(url, "cancel") == ("cancelled", BEFORE)
        assert sorted(event.state for event in outbox.find(topic="prices.check")) == ["cancelled", "done", "done"]

    def test_a_bad_row_is_named_and_the_good_ones_are_not_applied(self):
        url = self.upload(CLEAN + "\nMatcha,<b>\n")
        assert self.then(url) == self.then(url, "approve") == ("invalid", BEFORE)
        self.assertContains(self.client.get(url), "Line 7: “&lt;b&gt;” is not a price")

    def test_a_customer_is_refused(self):
        url = self.upload()
        self.client.force_login(User.objects.create(username="customer"))
        for path in ("/prices/", url, f"{url}approve/", f"{url}reject/", f"{url}cancel/"):
            assert self.client.post(path).status_code == 403

    def test_a_file_reads_the_same_however_it_was_saved(self):
        saved = "Prices;;\r\n\r\n Price ;Name;\r\n7,5 €;Rooibos ;\r\n;;\r\n1.234,00;Thé vert;\r\n"
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
            rows = [(row["line"], row["name"], read_price(row["price"])) for row in read_rows(saved.encode(encoding))]
            assert rows == [(4, "Rooibos", AFTER[0]), (6, "Thé vert", AFTER[1])], encoding

    def test_what_could_be_misread_is_refused(self):
        for price in ("1.234", "1,234", "-1", "", "$5", "1e3", "1234567"):
            self.assertRaisesMessage(ValueError, "is not a price", read_price, price)
        for rows, complaint in [
            ("Rooibos,7,50", "Line 2 has more columns"),
            ("Rooibos,7\nrooibos,8", "Line 3: “rooibos” is on line 2 too"),
            ('"Rooibos,7\nSencha,8', "Line 2 has a quote"),
            (",7", "Line 2 has no name"),
            ("", "no prices"),
        ]:
            self.assertRaisesMessage(ValueError, complaint, read_rows, f"name,price\n{rows}".encode())
