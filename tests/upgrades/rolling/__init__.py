"""A site that runs under the oldest release and every later one, so it uses nothing newer."""
