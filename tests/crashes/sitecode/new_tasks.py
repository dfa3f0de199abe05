from django_durable_sched.task_backend import task


@task
def welcome():
    return "sent"
