"""A fleet as data: tables, frames and the Python API over a whole store."""
