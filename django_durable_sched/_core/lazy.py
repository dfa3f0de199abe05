"""Re-exports that are imported on first use.

Settings name the router, the middleware and the tasks backend, so their packages must import before models can.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any


def exports(package: str, *modules: str) -> Callable[[str], Any]:
    """Return a module-level `__getattr__` that takes each name in `__all__` from the first of `modules` to have it.

    They are imported in turn, so one that needs more than the others, such as the models or an extra, goes later.
    """

    def load(name: str) -> Any:
        namespace = vars(sys.modules[package])
        for module in modules if name in namespace["__all__"] else ():
            if name in (members := vars(import_module(module, package))):
                return namespace.setdefault(name, members[name])
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return load
