"""Raw GPU-fleet signals in, one priced decision out."""

__version__ = "0.1.0"
