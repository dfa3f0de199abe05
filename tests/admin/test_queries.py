import re

from django.db import connection
from django.test.utils import CaptureQueriesContext


def queries(client, url):
    with CaptureQueriesContext(connection) as captured:
        assert client.get(url).status_code == 200
    return [query["sql"] for query in captured]


def test_no_page_asks_more_as_the_tables_grow(operator, populate, lenient_sim):
    rows = populate("first")
    lenient_sim.drain()
    urls = [*rows.lists, *rows.details, *rows.forms]
    queries(operator, rows.details[0])  # Django caches the content type
    few = [len(queries(operator, url)) for url in urls]
    for number in range(5):
        populate(f"more-{number}")
        operator.post(f"{rows.details[0]}trigger/")
    assert [len(queries(operator, url)) for url in urls] == few
    assert max(few[1:]) <= 10


def test_no_list_counts_rows_or_gathers_values(operator, populate):
    for url in populate("a").lists[1:]:
        assert not [sql for sql in queries(operator, url) if re.search(r"COUNT\(|DISTINCT", sql, re.IGNORECASE)]
