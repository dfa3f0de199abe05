from site_celery import app


@app.task(shared=False, time_limit=40)
def report():
    pass
