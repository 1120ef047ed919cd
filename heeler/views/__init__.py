"""The output topics, folded into a database that can be thrown away."""
