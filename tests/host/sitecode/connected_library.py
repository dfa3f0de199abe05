import socket

from django.conf import settings

client = socket.create_connection(settings.LIBRARY_ADDRESS)
