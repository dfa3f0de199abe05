import atexit
import gc
import sys

# The suite starts this script, and the scheduler's children through it, many hundreds of times. Looking for garbage
# among Django's modules, as they are imported and again at exit, would be a third of the work of each.
gc.set_threshold(50_000)
atexit.register(gc.freeze)

if __name__ == "__main__":
    from django.core.management import execute_from_command_line

    execute_from_command_line(sys.argv)
