from django.contrib import admin

from .models import Order, Product, Statement


@admin.register(Product)
class ProductAdmin(admin.ModelAdmin):
    list_display = ["name", "price", "stock"]


@admin.register(Statement)
class StatementAdmin(admin.ModelAdmin):
    list_display = ["customer", "schedule"]


@admin.register(Order)
class OrderAdmin(admin.ModelAdmin):
    """Read-only. A change here would bypass `orders`, and so the stock, the reminder, the tally and the courier."""

    list_display = ["__str__", "customer", "product", "quantity", "total", "status", "placed_at"]
    list_filter = ["status"]

    def has_add_permission(self, request):
        return False

    def has_change_permission(self, request, obj=None):
        return False

    def has_delete_permission(self, request, obj=None):
        return False
