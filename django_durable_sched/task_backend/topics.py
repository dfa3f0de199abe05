"""Finding the task that handles a topic."""

from typing import TYPE_CHECKING, Any, cast

from .._core import registry
from ..exceptions import InvalidInput
from ._configured import TOPICS, Installed
from ._install import declared

if TYPE_CHECKING:
    from ._task import DurableTask


def by_topic() -> dict[str, "DurableTask[Any, Any]"]:
    """Every task that a job can call, by the topic that its calls have."""
    registry.discover()
    if not declared:
        return {}  # and the tasks framework, which Django 5.2 may lack, is not imported
    from ._calls import topic

    return {topic(each.task, each.task.backend): each.task for each in declared.values()}


def task_of(topic: object) -> "DurableTask[Any, Any] | None":
    """The task that has this topic, or is given in its place. None if it is no task's."""
    if hasattr(topic, "prepare"):
        return cast("DurableTask[Any, Any]", topic)
    if isinstance(topic, str):
        if topic not in registry.handlers:
            registry.discover()  # it may be in a module that only workers import
        function = getattr(registry.handlers.get(topic), "function", None)
        if isinstance(function, Installed) and function.path:
            return declared[function.path].task
    if hasattr(topic, "enqueue") or str(topic).startswith(TOPICS):
        path = getattr(topic, "module_path", topic)
        raise InvalidInput(f"{path} is not a task that a job can call. Declare it with task_backend.task.", "topic")
    return None
