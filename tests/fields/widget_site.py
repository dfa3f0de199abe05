"""A page of a site's own with two schedules on it, an admin with one in an inline, and the preview's URL."""

from django import forms
from django.contrib import admin
from django.contrib.auth.models import Permission
from django.contrib.contenttypes.models import ContentType
from django.http import HttpResponse, JsonResponse
from django.template import RequestContext, Template
from django.urls import include, path

from django_durable_sched.fields import ScheduleFormField
from django_durable_sched.schedules import Every

PAGE = """<!doctype html><html lang="en"><title>Reports</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">{{ form.media }}
<form method="post" novalidate>{% csrf_token %}{{ form }}<button>Save</button></form>"""


class Reports(forms.Form):
    sales = ScheduleFormField(min_interval=86400)
    stock = ScheduleFormField(required=False, initial=Every(hours=6))


def reports(request):
    form = Reports(request.POST or None)
    if form.is_valid():
        return JsonResponse({name: value and value.to_dict() for name, value in form.cleaned_data.items()})
    return HttpResponse(Template(PAGE).render(RequestContext(request, {"form": form})))


class RowForm(forms.ModelForm):
    when = ScheduleFormField()

    def save(self, commit=True):
        self.instance.name = self.cleaned_data["when"].describe()
        return super().save(commit)


class Rows(admin.StackedInline):
    """Any two related models will do."""

    model, form, fields, extra = Permission, RowForm, ["codename", "when"], 0


site = admin.AdminSite(name="rows")
site.register(ContentType, inlines=[Rows])

urlpatterns = [
    path("", reports),
    path("admin/", site.urls),
    path("schedules/", include("django_durable_sched.fields.urls")),
]
