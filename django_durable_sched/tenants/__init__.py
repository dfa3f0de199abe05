"""Erasing a tenant."""

from ._purge import purge
from ._purge import purging as purging

__all__ = ["purge"]
