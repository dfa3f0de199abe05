"""Parked notifications, and the offers of them."""
