"""Deleting rows, because they are old or because their tenant is being erased."""
