"""Renders stored results: in the terminal, and as HTML, tables and figures."""
