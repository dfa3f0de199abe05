"""`python -m tests.upgrades v0_2_0` has that release run its `write.py`, and keeps what it stored and reads back."""

import argparse
import re
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.postgres import Postgres
from tests.support.site import Site

from . import databases, sites
from .releases import CHECKOUT, HERE, RELEASES


def record(release, like):
    with TemporaryDirectory() as temporary, databases.new(like) as database:
        directory = Path(temporary).resolve()
        with Site(directory / "site", database) as site:
            sites.set_up(site, release, directory / "ledger", release.install(directory))
            site.run("migrate", "--run-syncdb")
            site.run(release.folder / "write.py")
            texts = {"sql": databases.dump(database), "json": site.run(HERE / "readings.py").stdout}
    # Tracebacks name files, and where those were is no part of the record.
    places = [sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"), site.path, directory, CHECKOUT]
    local = re.compile("|".join(re.escape(f"{place}/") for place in places))
    for suffix, text in texts.items():
        (release.folder / f"{databases.vendor(like)}.{suffix}").write_text(local.sub("", text), encoding="utf-8")


def main():
    releases = {release.name: release for release in RELEASES}
    parser = argparse.ArgumentParser(prog=f"{Path(sys.executable).name} -m {__package__}", description=__doc__)
    parser.add_argument("release", choices=releases)
    release = releases[parser.parse_args().release]
    if any(release.folder.glob("*.sql")):
        parser.error(f"{release} has its dumps, which must never change once they are committed.")
    record(release, {"ENGINE": "django.db.backends.sqlite3"})
    with Postgres() as server:
        record(release, server.django_settings())


if __name__ == "__main__":
    main()
