"""Importing a module registers its scripts."""

from . import copy, extended, pipelines, sessions, simple, text

__all__ = ["copy", "extended", "pipelines", "sessions", "simple", "text"]
