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
    list_display = ["__str__", "customer", "product", "quantity", "total", "status", "placed_at"]
    list_filter = ["status"]

    def has_add_permission(self, request):
        """An order made here would bypass `orders.place`, and so the stock, the reminder and the tally."""
        return False
