"""Firing due jobs."""
