"""The `manage.py` that django-configurations prescribes."""

import os
import sys

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "class_settings")
    os.environ.setdefault("DJANGO_CONFIGURATION", "Shop")

    from configurations.management import execute_from_command_line

    execute_from_command_line(sys.argv)
