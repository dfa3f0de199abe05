"""Setting up a `Site` for a release to write its data, or for today's code to go on with it."""

from .releases import PACKAGE

# The data that a release stored was signed with this key and names these queues, so add to them but change nothing.
SETTINGS = {
    "SECRET_KEY": "for-upgrade-tests-only",
    "TASKS": {"default": {"BACKEND": f"{PACKAGE}.task_backend.DurableBackend", "OPTIONS": {"MAX_ATTEMPTS": 2}}},
    "DURABLE_SCHED": {"QUEUES": ["default", "mail", "old", "new", "held"], "POLL_INTERVAL": 0.05},
}
# Nothing is rescued until the database server has been up for a whole lease, and the suite's may be new.
PROMPT_RESCUE = {"WORKER_LEASE": 5}


def settings_of(release, ledger):
    return SETTINGS | {"DURABLE_SCHED": SETTINGS["DURABLE_SCHED"] | release.durable_sched, "LEDGER": str(ledger)}


def set_up(site, release, ledger, package=None):
    """Install the release's app and no other of the tests', which may need newer code. `package` replaces today's."""
    if package:
        # The site's directory is first on its PYTHONPATH.
        (site.path / PACKAGE).symlink_to(package)
    bare = {"INSTALLED_APPS": [PACKAGE, release.app], "MIDDLEWARE": [], "TEMPLATES": [], "ROOT_URLCONF": None}
    return site.configure(**settings_of(release, ledger), **bare)
