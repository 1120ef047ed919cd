"""Heeler's place in a simulation: its real agents, with the world as their sources and their connectors."""
