"""Slack: one message an incident, and the answers that people give with its buttons."""
