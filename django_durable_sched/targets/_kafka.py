"""Relaying events to Kafka, as CloudEvents in its binary content mode."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from django.core.serializers.json import DjangoJSONEncoder
from django.views.decorators.debug import sensitive_variables

from .._core import extras, validate
from ..exceptions import InvalidInput
from ..outbox import Abort, Event

if TYPE_CHECKING:
    from ._kafka_producer import Message

_BATCH = 500
_TOPIC = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")
_to_json = DjangoJSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


@sensitive_variables()
def kafka(config: Mapping[str, Any], topic: str | Callable[[Event], str]) -> Callable[[Sequence[Event]], None]:
    """A batch handler that writes each event to `topic`. `config` is that of a `confluent_kafka.Producer`."""
    extras.require("confluent_kafka", "kafka")
    from ._kafka_producer import Producers

    if not callable(topic):
        _checked(topic, lambda problem: InvalidInput(problem, "topic"))
    producers = Producers(config)

    def send_to_kafka(events: Sequence[Event]) -> None:
        topics = [_checked(topic(event), Abort) for event in events] if callable(topic) else [topic] * len(events)
        producers.send(set(topics), _waves(events, topics))

    send_to_kafka.default_batch = _BATCH  # type: ignore[attr-defined]
    return send_to_kafka


def _waves(events: Sequence[Event], topics: Sequence[str]) -> Iterable[list["Message"]]:
    """Groups of messages, each to be sent when the one before it has been acknowledged.

    The producer's sequence numbers keep a message from passing one that was refused, but only within a partition, and
    only once the broker has a number to count from. So an ordering key's first message to a topic goes ahead.
    """
    waves: defaultdict[int, list[Message]] = defaultdict(list)
    # For each key: its last message's topic and wave, and the wave for another message to that topic.
    by_key: dict[str, tuple[str, int, int]] = {}
    for event, topic in zip(events, topics, strict=True):
        wave = 0
        if key := event._claim.ordering_key:
            last_topic, last_wave, same_topic_wave = by_key.get(key, ("", -1, 0))
            wave = same_topic_wave if topic == last_topic else last_wave + 1
            by_key[key] = topic, wave, wave if topic == last_topic else wave + 1
        waves[wave].append(_message(event, topic, key or event.tenant or None))
    return waves.values()


def _message(event: Event, topic: str, key: str | None) -> "Message":
    """A payload of None is written as `null`. With no value at all, it would delete its key from a compacted topic."""
    attributes = event.envelope()
    value, content_type = _to_json(attributes.pop("data")), attributes.pop("datacontenttype")
    headers = [("ce_" + name, str(attribute)) for name, attribute in attributes.items()]
    headers.append(("content-type", content_type))
    return topic, key, value, headers


def _checked(name: object, error: Callable[[str], Exception]) -> str:
    if isinstance(name, str) and _TOPIC.fullmatch(name):
        return name
    raise error(f"topic {validate.show(name)} is no name of a Kafka topic. Use 1 to 249 of a-z, A-Z, 0-9 and '._-'.")
