"""A node's processes and threads, and their connections to the database."""
