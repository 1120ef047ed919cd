"""A decision in words. Programs must not depend on the wording."""
