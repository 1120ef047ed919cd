"""The `heeler` command.

`main` lists the commands, and `commands` has a file for each. They read files through `inputs`, call a
running service through `client`, and print through `render`.
"""
