"""Compares policy/values with a real PostgreSQL. TRIAS_SEED and TRIAS_ROUNDS vary and lengthen the runs."""
