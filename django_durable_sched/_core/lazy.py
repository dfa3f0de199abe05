"""Importing on first use.

It keeps `django.setup()` quick. And settings name the router, the middleware and the tasks backend, so their packages
must import before models can.
"""

import sys
from collections.abc import Callable
from copy import copy
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def exports(package: str, *modules: str, shared: tuple[str, ...] = ()) -> Callable[[str], Any]:
    """Return a module-level `__getattr__` that takes each name in `__all__` from the first of `modules` to have it.

    They are imported in turn, so one that needs more than the others, such as the models or an extra, goes later.
    `shared` adds names that are not public, but that other folders of this app use.
    """

    def load(name: str) -> Any:
        namespace = vars(sys.modules[package])
        for module in modules if name in (*namespace["__all__"], *shared) else ():
            if name in (members := vars(import_module(module, package))):
                return namespace.setdefault(name, members[name])
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return load


def submodules(package: str) -> Callable[[str], ModuleType]:
    """Return a module-level `__getattr__` that imports each of the submodules that `__all__` names."""

    def load(name: str) -> ModuleType:
        if name in sys.modules[package].__all__:
            return import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return load


def import_with(other: str, ours: str) -> None:
    """Import our module right after another package's module is imported, or now if it has been. It may never be."""
    if other in sys.modules:
        import_module(ours)
    else:
        sys.meta_path.insert(0, _Follower(other, ours))


class _Follower:
    """An import hook. It leaves the finding to Python's finders, and adds a last step to the loading of one module."""

    def __init__(self, other: str, ours: str) -> None:
        self._other, self._ours = other, ours

    def find_spec(self, name: str, path: Any, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self._other:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, path, target):
                spec.loader = self._followed(spec.loader)
                return spec
        return None

    def _followed(self, loader: Any) -> Any:
        def exec_module(module: ModuleType) -> None:
            loader.exec_module(module)
            import_module(self._ours)

        followed = copy(loader)  # One loader may serve many modules, as a zip file's does.
        followed.exec_module = exec_module
        return followed
