import django.tasks

from django_durable_sched.task_backend import task


@task
def ours(i):
    return i


@task
async def ours_async(i):
    return i


@django.tasks.task
def plain(i):
    return i
