"""Log rules: patterns as data, and the one engine that applies them to every kind of log.

One pass over a log finds the lines that hold a phrase which some rule needs, or a word for an error. The
first rule that matches such a line takes it. An error line that no rule takes becomes a template. The TOML
files here hold the packaged rules and their faults, in the form that a site's own take.
"""
