import secrets
from contextlib import contextmanager
from threading import Thread

from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.management import call_command
from django.core.management.base import BaseCommand, CommandError
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.core.wsgi import get_wsgi_application

HOST = "127.0.0.1"


class Command(BaseCommand):
    help = "Migrate and seed the shop, then serve it on this machine beside its scheduler until Ctrl-C."

    def add_arguments(self, parser):
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, port, **options):
        # The port is taken first, so that a second demo fails before it touches the first one's database.
        with listen(port) as server:
            call_command("migrate", verbosity=0)
            call_command("seed")
            password = kept_password("demo")
            with serving(server):
                self.stdout.write(
                    f"\n  Shop      http://{HOST}:{server.server_port}/"
                    f"\n  Admin     http://{HOST}:{server.server_port}/admin/"
                    f"\n  REST API  http://{HOST}:{server.server_port}/api/"
                    f"\n  Username  demo"
                    f"\n  Password  {password}"
                    f"\n\n  Ctrl-C stops everything.\n\n"
                )
                self.stdout.flush()
                call_command("runscheduler")


def listen(port):
    try:
        return ThreadedWSGIServer((HOST, port), WSGIRequestHandler)
    except (OSError, OverflowError) as error:
        raise CommandError(f"Cannot listen on port {port}: {error}. Choose another: make demo PORT=8080") from error


def kept_password(username):
    """Made once and kept in a file, to be printed at each start. Setting it again would sign every browser out."""
    user, file = User.objects.get(username=username), settings.SHOP_PASSWORD_FILE
    if not (user.password and file.exists()):
        file.touch(mode=0o600)
        file.write_text(password := secrets.token_hex(6))
        user.set_password(password)
        user.save(update_fields=["password"])
        return password
    password = file.read_text().strip()
    return password if user.check_password(password) else f"(it was changed; for a new one, delete {file})"


@contextmanager
def serving(server):
    server.set_app(StaticFilesHandler(get_wsgi_application()))
    Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
