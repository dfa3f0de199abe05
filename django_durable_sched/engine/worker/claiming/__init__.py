"""Choosing which events a worker claims next, and how many.

`directory` tracks the lanes, `order` says whose turn it is, `limiter` holds back those at a limit, `plan` sizes
the claim, and `claimer` puts them together. A lane that cannot start is set aside in memory until it can, so that it
costs a claim nothing.
"""
