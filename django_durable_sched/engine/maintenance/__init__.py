"""Rescuing lost events, pruning history and syncing declared jobs."""
