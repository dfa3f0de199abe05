from siteapp.tasks import welcome

welcome.enqueue()
