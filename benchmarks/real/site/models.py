from django.db import models


class Order(models.Model):
    id = models.BigAutoField(primary_key=True)
    total = models.IntegerField(default=0)
    done = models.BooleanField(default=False)

    def __str__(self):
        return f"Order {self.pk}"
