"""What a type checker knows of a handler's options, for the decorators that pass them on."""

from collections.abc import Iterable
from typing import TypedDict

from .._core.limits import Concurrency, Rate
from .._core.validate import Duration


class HandlerOptions(TypedDict, total=False):
    max_attempts: int
    backoff: Duration
    timeout: Duration | None
    atomic: bool
    concurrency: int | None
    limits: Iterable[Rate | Concurrency]
    retry_on: type[BaseException] | Iterable[type[BaseException]] | None
    own_process: bool
    keep_result: bool
    keep_output: bool
