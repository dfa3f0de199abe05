"""Background tasks, schedules and workflows for Django, kept in the site's own database."""
