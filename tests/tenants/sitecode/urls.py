from django.http import HttpResponse
from django.template import RequestContext, Template
from django.urls import include, path


def page(request):
    return HttpResponse(Template("{{ messages|join:',' }}").render(RequestContext(request)))


async def async_page(request):
    return page(request)


urlpatterns = [path("page/", page), path("async-page/", async_page), path("", include("django_durable_sched.api.urls"))]
