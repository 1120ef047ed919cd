"""Raw GPU-fleet signals in, one priced decision out."""

__version__ = "0.2.0"
