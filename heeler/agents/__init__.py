"""State machines: each takes one record and gives back records. None does I/O or reads a clock."""
