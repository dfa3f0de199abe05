from django.urls import path

from . import views
from .prices import views as prices

app_name = "shop"
urlpatterns = [
    path("", views.home, name="home"),
    path("orders/<int:pk>/", views.order_detail, name="order"),
    path("orders/<int:pk>/pay/", views.pay, name="pay"),
    path("statement/", views.statement, name="statement"),
    path("prices/", prices.upload, name="price-lists"),
    path("prices/<int:pk>/", prices.detail, name="price-list"),
    path("prices/<int:pk>/approve/", prices.decide, {"approved": True}, name="approve-prices"),
    path("prices/<int:pk>/reject/", prices.decide, {"approved": False}, name="reject-prices"),
    path("prices/<int:pk>/cancel/", prices.cancel, name="cancel-prices"),
]
