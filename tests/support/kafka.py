"""librdkafka's own mock cluster, on loopback. It speaks Kafka's protocol, and can be told to fail.

with Kafka() as kafka:
    kafka.refuse_next(KafkaError.MSG_SIZE_TOO_LARGE)

`python -m tests.support.kafka` hosts one in a process that can be frozen.
"""

import ctypes
import signal
import sys
from contextlib import contextmanager
from ctypes import c_int, c_size_t, c_void_p

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition, cimpl

from .process import Process

BROKERS, PARTITIONS = 3, 12
_PRODUCE = 0  # The request's number in Kafka's protocol.

# confluent-kafka has no binding for the mock cluster's controls, but it loads the library that has them.
_library = ctypes.CDLL(cimpl.__file__)
for _maker in ("rd_kafka_conf_new", "rd_kafka_new", "rd_kafka_mock_cluster_new"):
    getattr(_library, _maker).restype = c_void_p
_library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p


class Kafka:
    """It has the topic `orders`, and makes any other that a client may ask it to."""

    def __enter__(self):
        conf = c_void_p(_library.rd_kafka_conf_new())
        _library.rd_kafka_conf_set(conf, b"log_level", b"0", None, c_size_t(0))
        self._client = c_void_p(_library.rd_kafka_new(0, conf, None, c_size_t(0)))
        self._cluster = c_void_p(_library.rd_kafka_mock_cluster_new(self._client, BROKERS))
        self.servers = _library.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        self.create_topic("orders")
        return self

    def __exit__(self, *exc_info):
        _library.rd_kafka_mock_cluster_destroy(self._cluster)
        _library.rd_kafka_destroy(self._client)

    def create_topic(self, topic, *, broker=None):
        """With a `broker`, it has one partition, and that is on it."""
        self._call("topic_create", topic.encode(), 1 if broker else PARTITIONS, 1)
        if broker:
            self._call("partition_set_leader", topic.encode(), 0, broker)

    def fail_topic(self, topic, code):
        """Have the topic's metadata hold an error."""
        _library.rd_kafka_mock_topic_set_error(self._cluster, topic.encode(), code)

    def refuse_next(self, *codes):
        """Answer the next requests to produce with these errors. For 0, the request is served."""
        errors = (c_int * len(codes))(*codes)
        _library.rd_kafka_mock_push_request_errors_array(self._cluster, _PRODUCE, c_size_t(len(codes)), errors)

    def stop(self, *brokers):
        """These brokers, or all, drop their connections and take no new ones."""
        for broker in brokers or range(1, BROKERS + 1):
            self._call("broker_set_down", broker)

    def start(self, *brokers):
        for broker in brokers or range(1, BROKERS + 1):
            self._call("broker_set_up", broker)

    def _call(self, name, *arguments):
        assert getattr(_library, f"rd_kafka_mock_{name}")(self._cluster, *arguments) == 0


@contextmanager
def hosted(log):
    """A `Process` that hosts a cluster, and the cluster's addresses."""
    with Process([sys.executable, "-m", __name__], log) as process:
        yield process, process.wait_for_output("\n").output.strip()


def read(servers, topic="orders"):
    """All that a topic holds, as a consumer gets it."""
    config = {"bootstrap.servers": servers, "group.id": "tests", "enable.auto.commit": False, "log_level": 0}
    consumer = Consumer(config | {"enable.partition.eof": True, "fetch.wait.max.ms": 5})
    try:
        unread = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unread])
        messages = []
        while unread:
            message = consumer.poll(30)
            assert message is not None, f"partitions {unread} gave no answer"
            if error := message.error():
                assert error.code() == KafkaError._PARTITION_EOF, error
                unread.discard(message.partition())
            else:
                messages.append(message)
        return messages
    finally:
        consumer.close()


if __name__ == "__main__":
    with Kafka() as kafka:
        print(kafka.servers, flush=True)
        signal.pause()
