"""Replace a rented node: report its host as faulty, and get another."""
