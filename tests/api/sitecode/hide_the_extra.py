import sys

sys.modules.update(dict.fromkeys(["rest_framework", "django_filters", "drf_spectacular"]))
