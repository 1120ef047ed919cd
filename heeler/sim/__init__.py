"""A made-up fleet, for the demo."""
