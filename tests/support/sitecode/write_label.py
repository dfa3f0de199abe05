import sys

from siteapp.jobs import LABEL

from tests.testapp.models import Ledger

Ledger.objects.create(label=f"{LABEL} {sys.argv[1]}")
