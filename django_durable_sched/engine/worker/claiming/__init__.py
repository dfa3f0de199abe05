"""Choosing which events a worker claims next, and how many.

`finder` finds the lanes, `order` says whose turn it is, `plan` sizes the claim, `limiter` holds back the lanes that are
at a limit, and `claimer` puts them together.
"""
