from celery import shared_task


@shared_task
def record(*values):
    with open("ran.txt", "a") as file:
        print(*map(repr, values), file=file)
