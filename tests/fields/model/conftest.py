import pytest
from django.apps import apps
from django.db import connection
from django.test import modify_settings

from .reports import models


@pytest.fixture(scope="package")
def reports_app(django_db_setup, django_db_blocker):
    with modify_settings(INSTALLED_APPS={"append": models.__package__}):
        tables = [model for model in apps.get_app_config("reports").get_models() if not model._meta.proxy]
        with django_db_blocker.unblock(), connection.schema_editor() as editor:
            for model in tables:
                editor.create_model(model)
        yield
        with django_db_blocker.unblock(), connection.schema_editor() as editor:
            for model in reversed(tables):
                editor.delete_model(model)


@pytest.fixture(autouse=True)
def _installed(reports_app, runs):
    pass
