"""The product's jobs: a table in, tables and a report out.

Each is imported from its own module, so that one job does not load another's libraries.
"""
