import uvicorn
from django.core.asgi import get_asgi_application
from django.core.management import BaseCommand


class Command(BaseCommand):
    def add_arguments(self, parser):
        parser.add_argument("port", type=int)

    def handle(self, port, **options):
        uvicorn.run(get_asgi_application(), host="127.0.0.1", port=port, lifespan="off", access_log=False)
