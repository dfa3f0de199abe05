"""Steps, waits, resolved keys and children."""
