"""What an owner stores.

`store.State` is a set of tables, and `rows` has the types of their rows. A table records which rows have
changed, so a runtime stores only those, and a step that fails can be rolled back.
"""
