"""Starts OpenTelemetry and Sentry. Neither sends anything until it is flushed."""

import sentry_sdk
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from django_durable_sched.contrib.sentry import DurableSchedIntegration
from tests.sentry.transport import Recorder
from tests.support.notes import note


class Exporter(SpanExporter):
    def export(self, spans):
        for span in spans:
            note("spans", [span.name, span.status.status_code.name, span.context.span_id])
        return SpanExportResult.SUCCESS


provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(Exporter(), schedule_delay_millis=3_600_000))
trace.set_tracer_provider(provider)
sentry_sdk.init(transport=Recorder("sent.jsonl"), integrations=[DurableSchedIntegration()], release="test")
