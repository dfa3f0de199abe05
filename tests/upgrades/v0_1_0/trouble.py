"""What goes wrong while `write.py` runs, and is over by the time of the upgrade."""

import os

ongoing = False
CRASHED = 9


class ShopError(Exception):
    pass


def fail(error=None):
    if ongoing:
        raise error or ShopError("the warehouse doesn't answer")


def crash():
    if ongoing:
        os._exit(CRASHED)
