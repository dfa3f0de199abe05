"""Buttons that are pressed on a page which has outlived its session."""

from functools import wraps

from django.contrib import messages
from django.http import HttpResponseRedirect
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme

NOT_DONE = "That page was out of date, so nothing was changed. Please try again."


def button_on(page):
    """For a view that takes only POST. Signing in comes back to it with a GET, which is sent to the button's page."""

    def decorate(view):
        @wraps(view)
        def pressed(request, pk, **options):
            if request.method == "POST":
                return view(request, pk, **options)
            messages.warning(request, NOT_DONE)
            return redirect(page, pk)

        return pressed

    return decorate


def csrf_failure(request, reason=""):
    """Signing in replaces the CSRF token, so the forms in every other tab are refused until they are loaded again."""
    messages.warning(request, NOT_DONE)
    page = request.headers.get("Referer", "")
    is_ours = url_has_allowed_host_and_scheme(page, request.get_host())
    return HttpResponseRedirect(page) if is_ours else redirect("shop:home")
