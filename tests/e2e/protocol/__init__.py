"""A raw client for the PostgreSQL protocol, and scripts that compare Trias with PostgreSQL."""
