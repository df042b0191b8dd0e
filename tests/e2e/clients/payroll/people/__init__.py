"""A Django app that knows nothing of Trias."""
