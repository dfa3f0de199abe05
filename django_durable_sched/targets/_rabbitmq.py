"""Publishing to RabbitMQ with confirms. Celery's own connections ask for none, and wait without a limit."""

import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple


def is_broker_of(app: Any) -> bool:
    with app.connection_for_write() as connection:  # It does not connect until it is used.
        return bool(connection.transport.driver_name == "py-amqp")


class _Link(NamedTuple):
    kombu: Any
    #: The py-amqp connection under kombu's. Asking kombu for this would connect again once it is broken.
    amqp: Any


class Producers:
    """Lends each sender a producer whose `publish` returns only when the broker has taken the message."""

    def __init__(self, app: Any, timeout: float) -> None:
        self._app, self._timeout = app, timeout
        self._idle: deque[_Link] = deque()
        weakref.finalize(self, _drop_all, self._idle)

    @contextmanager
    def lend(self) -> Iterator[Any]:
        link = self._reuse() or self._connect()
        try:
            yield self._app.amqp.Producer(link.kombu, auto_declare=False)
        except BaseException as error:
            # The connection is never used again, or this message's late confirm would pass for the next one's.
            _drop(link)
            if isinstance(error.__cause__, TimeoutError):  # kombu wraps the socket's error.
                problem = "RabbitMQ did not confirm the task in time. It may have a memory or disk alarm."
                raise TimeoutError(problem) from error
            raise
        self._idle.append(link)

    def _reuse(self) -> _Link | None:
        while True:
            try:
                link = self._idle.pop()
            except IndexError:
                return None
            try:
                link.amqp.drain_events(timeout=0)
            except TimeoutError:
                return link  # Nothing to read, so the broker has not closed it.
            except link.kombu.connection_errors + link.kombu.channel_errors:
                pass
            _drop(link)

    def _connect(self) -> _Link:
        kombu = self._app.connection_for_write(transport_options={"confirm_publish": True})
        # Each of the broker's addresses is tried.
        kombu.ensure_connection(max_retries=max(len(kombu.alt), 1), interval_start=0, interval_step=0)
        link = _Link(kombu, kombu.connection)
        # On the socket, since publish()'s own timeout covers neither opening a channel nor declaring a queue.
        link.amqp.sock.settimeout(self._timeout)
        return link


def _drop(link: _Link) -> None:
    # The socket goes first. Closing in good order waits for an answer, which a broker with an alarm never gives.
    link.amqp.collect()
    link.kombu.collect()


def _drop_all(links: deque[_Link]) -> None:
    while links:
        _drop(links.pop())
