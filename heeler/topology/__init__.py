"""What the fleet is made of, and what each part takes with it."""
