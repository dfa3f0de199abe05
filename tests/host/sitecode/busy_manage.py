"""A `manage.py` that takes an option of its own, and makes a module that the settings need."""

import sys
from types import ModuleType


def main():
    sys.modules["vault"] = ModuleType("vault")
    sys.modules["vault"].GREETING = sys.argv.pop(1).removeprefix("--greeting=")

    from django.core.management import execute_from_command_line

    execute_from_command_line(sys.argv)


if __name__ == "__main__":
    main()
