"""Offering parked notifications to their routes."""
