"""The fleet of `heeler demo`, and the raw logs that it writes."""
