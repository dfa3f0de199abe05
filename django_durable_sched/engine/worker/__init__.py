"""Claiming events, running their handlers and storing the outcomes."""
