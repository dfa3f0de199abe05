"""Reading a price list as spreadsheets save it. What cannot be read raises `ValueError`, worded for the user."""

import csv
import io
import re
from decimal import Decimal
from typing import TypedDict

from charset_normalizer import from_bytes

# Thousands may be grouped only if cents follow, because "1.234" could mean either.
PRICE = re.compile(r"(?P<euros>\d{1,6}|\d{1,3}[.,']\d{3}(?=[.,]))(?:[.,](?P<cents>\d\d?))?")


class Row(TypedDict):
    line: int
    name: str
    price: str


def read_rows(data: bytes) -> list[Row]:
    text = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None or "\0" in str(text):
        raise ValueError("This is not a CSV file. Save it as “CSV UTF-8”.")
    records, header = find_header(str(text))
    rows: dict[str, Row] = {}
    for line, cells in records:
        if any(cells[len(header) :]):
            raise ValueError(f"Line {line} has more columns than the header. Put quotes around a value with a comma.")
        if any(cells):
            values = dict(zip(header, cells, strict=False))
            row = Row(line=line, name=values.get("name", ""), price=values.get("price", ""))
            if not row["name"]:
                raise ValueError(f"Line {line} has no name.")
            if (first := rows.setdefault(row["name"].casefold(), row)) is not row:
                raise ValueError(f"Line {line}: “{row['name']}” is on line {first['line']} too.")
    if not rows:
        raise ValueError("There are no prices below the header.")
    return list(rows.values())


def find_header(text):
    """Return the records below the header, and its columns. A title may stand above it."""
    for delimiter in ",;\t":
        records = split(text, delimiter)
        for _, cells in records:
            header = [cell.lower() for cell in cells]
            if header.count("name") == header.count("price") == 1:
                while not header[-1]:
                    header.pop()
                return records, header
    raise ValueError("The file needs a header with one column “name” and one column “price”.")


def split(text, delimiter):
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for cells in reader:
        # Or a quote that is left open would swallow the rows below it, and nobody would miss them.
        if reader.line_num > line and any(delimiter in cell.partition("\n")[2] for cell in cells):
            raise ValueError(f"Line {line} has a quote that is not closed on that line.")
        yield line, [" ".join(cell.split()) for cell in cells]
        line = reader.line_num + 1


def read_price(text: str) -> Decimal:
    if match := PRICE.fullmatch(re.sub(r"^(€|EUR)|(€|EUR)$| (?=\d{3})", "", text).strip()):
        euros = re.sub(r"\D", "", match["euros"])
        return round(Decimal(f"{euros}.{match['cents'] or 0}"), 2)
    raise ValueError(f"“{text}” is not a price in euros. Write it like 9.50 or 9,50.")
