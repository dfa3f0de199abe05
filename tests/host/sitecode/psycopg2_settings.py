import sys

from site_settings import *  # noqa: F403

sys.modules["psycopg"] = None  # Django prefers it.
