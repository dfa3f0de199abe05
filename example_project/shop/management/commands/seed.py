from decimal import Decimal
from uuid import uuid4

from django.contrib.auth.models import User
from django.core.management.base import BaseCommand
from django.db import transaction

from ... import orders
from ...models import Product

PRODUCTS = [
    ("Assam breakfast", "Malty and strong, and made for milk. 250 g.", "9.50", 14),
    ("Jasmine pearls", "Green tea, rolled and scented with blossom. 100 g.", "14.00", 6),
    ("Rooibos", "Sweet, earthy and free of caffeine. 200 g.", "6.80", 11),
    ("Stoneware teapot", "Holds four cups. With a steel strainer.", "32.00", 3),
]


class Command(BaseCommand):
    help = "Fill an empty shop with products, the user 'demo' and two orders. A shop with products is left alone."

    @transaction.atomic
    def handle(self, **options):
        user, _ = User.objects.get_or_create(
            username="demo", defaults={"email": "demo@example.com", "is_staff": True, "is_superuser": True}
        )
        if Product.objects.exists():
            return
        products = [
            Product.objects.create(name=name, description=description, price=Decimal(price), stock=stock)
            for name, description, price, stock in PRODUCTS
        ]
        first, _ = orders.place(user, products[0], 2, uuid4())
        orders.pay(first)
        orders.place(user, products[1], 1, uuid4())
