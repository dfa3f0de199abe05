"""The counts, totals and alerts that tell how the work is going."""
