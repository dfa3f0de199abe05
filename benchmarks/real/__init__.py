"""Tasks that do something: the same bodies on this project, on Celery and Dramatiq, and in a bare loop."""
