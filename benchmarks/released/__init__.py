"""A site that runs on the last release, and on today's code too."""
