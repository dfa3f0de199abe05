"""What the admin, the REST API and the command line share: JSON, times in words, paging and filters."""
