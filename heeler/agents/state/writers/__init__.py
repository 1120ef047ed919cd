"""The writers of the tables that several stages change. Every table is written by just one module.

A table that only one stage changes, such as the tasks, is written by that stage.
"""
