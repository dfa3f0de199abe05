from siteapp.jobs import app

app.worker_main(["worker", "-P", "solo", "-Q", "reports", "--without-mingle"])
