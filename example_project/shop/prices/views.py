from pathlib import Path

from django.contrib import messages
from django.contrib.auth.decorators import login_required, permission_required
from django.shortcuts import get_object_or_404, redirect, render

from django_durable_sched import outbox

from ..forms import PriceListForm
from ..models import PriceList
from ..stale import button_on
from . import workflow
from .reading import read_rows

SAMPLE = Path(__file__).parents[1] / "static/shop/sample-prices.csv"


def staff_only(view):
    return login_required(permission_required("shop.change_product", raise_exception=True)(view))


@staff_only
def upload(request):
    if "sample" in request.POST:
        return redirect(workflow.start(SAMPLE.name, read_rows(SAMPLE.read_bytes())))
    form = PriceListForm(request.POST, request.FILES) if request.method == "POST" else PriceListForm()
    if form.is_valid():
        return redirect(workflow.start(form.cleaned_data["file"].name, form.rows))
    recent = PriceList.objects.defer("rows", "report")[:10]
    return render(request, "shop/price_lists.html", {"form": form, "price_lists": recent})


@staff_only
def detail(request, pk):
    price_list = get_object_or_404(PriceList, pk=pk)
    event = outbox.find().filter(id=price_list.event_id).first()  # None once it has been pruned
    stopped = price_list.is_open and (event is None or event.state in ("dead", "cancelled"))
    return render(request, "shop/price_list.html", {"price_list": price_list, "event": event, "stopped": stopped})


@staff_only
@button_on("shop:price-list")
def decide(request, pk, approved):
    price_list = get_object_or_404(PriceList, pk=pk)
    if not workflow.decide(price_list, approved):
        messages.warning(request, "This price list is not waiting for a decision.")
    return redirect(price_list)


@staff_only
@button_on("shop:price-list")
def cancel(request, pk):
    price_list = get_object_or_404(PriceList, pk=pk)
    if not workflow.cancel(price_list):
        messages.warning(request, "It is too late to cancel this price list.")
    return redirect(price_list)
