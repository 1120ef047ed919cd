"""Run the real agents as a policy of the simulated fleet."""
