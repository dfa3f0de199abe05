"""Events, from their insert through their claim to their outcome."""
