"""A private, local reader for message exports, with cited facts about each contact."""

__version__ = "0.3.0"
