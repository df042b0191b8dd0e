"""The first release, and the one that follows it."""
