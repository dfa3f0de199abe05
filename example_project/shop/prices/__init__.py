"""Importing a price list: reading the file, the workflow that checks and applies it, and its pages."""
