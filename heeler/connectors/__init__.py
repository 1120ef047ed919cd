"""The ways out: schedulers, BMCs, commands, webhooks, Slack and Alertmanager."""
