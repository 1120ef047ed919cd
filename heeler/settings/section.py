"""The base class of every table of heeler.toml."""

from pydantic import ConfigDict

from heeler.events.record import Model


class Section(Model):
    """A part of the configuration, where an unknown key is a typing mistake."""

    model_config = ConfigDict(extra="forbid")
