"""Messages between a worker and one of its subprocesses."""

import pickle
import socket
from typing import Any


class Link:
    """Unlike a `multiprocessing` connection, it waits with a timeout in one system call."""

    def __init__(self, end: socket.socket) -> None:
        self.socket, self._received = end, bytearray()

    def send(self, message: object) -> None:
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self.socket.settimeout(None)
        self.socket.sendall(len(data).to_bytes(4, "big") + data)

    def receive(self, timeout: float | None) -> Any:
        """None if nothing came in time. It raises `EOFError` if the other end has gone."""
        received = self._received
        while len(received) < (end := 4 + int.from_bytes(received[:4], "big")):
            self.socket.settimeout(timeout)
            try:
                if not (data := self.socket.recv(2**16)):
                    raise EOFError
            except (TimeoutError, BlockingIOError):
                return None
            except ConnectionError:
                raise EOFError from None
            received += data
        message = pickle.loads(received[4:end])
        del received[:end]
        return message
