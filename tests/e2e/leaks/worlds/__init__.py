"""Databases that differ only in what is hidden from one account, and statements to try on them."""
