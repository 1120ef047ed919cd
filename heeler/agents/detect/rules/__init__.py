"""The rules for metrics, counters, links, other tools' drains and jobs' step times."""
