"""Links a handler's OpenTelemetry span to the span that published its event. Without OpenTelemetry it does nothing."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

try:
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError:
    INSTALLED = False
else:
    INSTALLED = True


def current() -> dict[str, str]:
    """The W3C trace context of the span that is open, if any."""
    carrier: dict[str, str] = {}
    if INSTALLED and trace.get_current_span().get_span_context().is_valid:
        TraceContextTextMapPropagator().inject(carrier)
    return carrier


def enabled() -> bool:
    return INSTALLED and not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


@contextmanager
def span(
    topic: str, uid: str, attempt: int, carrier: Mapping[str, str], harmless: type[BaseException]
) -> Iterator[None]:
    """A span for one attempt, if `enabled()`. It is linked, not a child: an event may run days after its request."""
    publisher = trace.get_current_span(TraceContextTextMapPropagator().extract(carrier)).get_span_context()
    with trace.get_tracer("django_durable_sched").start_as_current_span(
        f"process {topic}",
        kind=trace.SpanKind.CONSUMER,
        links=[trace.Link(publisher)] if publisher.is_valid else [],
        attributes={
            "messaging.system": "django_durable_sched",
            "messaging.operation.name": "process",
            "messaging.operation.type": "process",
            "messaging.destination.name": topic,
            "messaging.message.id": uid,
            "durable_sched.attempt": attempt,
        },
        record_exception=False,
        set_status_on_exception=False,
    ) as opened:
        try:
            yield
        except harmless:
            raise
        except BaseException as error:
            # OpenTelemetry's own handling misses `sys.exit()`, and lets a broken `__str__` replace the handler's error.
            opened.set_status(trace.StatusCode.ERROR)
            opened.set_attribute("error.type", type(error).__qualname__)
            with suppress(Exception):
                opened.record_exception(error)
            raise
