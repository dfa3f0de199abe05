import sys

from mysite.celery import app

app.start(sys.argv[1:])
