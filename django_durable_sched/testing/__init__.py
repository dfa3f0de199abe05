"""Test schedules, handlers and the code that publishes, with no waiting and no worker."""

from ..outbox.stand_in import event
from ._capture import Captured, capture
from ._simulate import Simulation, simulate

__all__ = ["Captured", "Simulation", "capture", "event", "simulate"]
