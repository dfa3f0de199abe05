"""Integrations with other packages. Each needs its extra."""
