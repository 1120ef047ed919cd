"""Plans in, tasks out.

At each tick `reconciler` gives every node the steps that its plan allows, and advances the node through
them. A step that is not done puts a task in `task_queue`. A worker claims the task, `clearance` checks
that the task may still run, and the worker's report comes back through the inbox.
"""
