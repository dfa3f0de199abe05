"""Translating another scheduler's entries into jobs, with a reason for whatever does not carry over."""
