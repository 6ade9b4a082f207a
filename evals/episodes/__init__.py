"""Running versions on cases, and keeping the results."""
