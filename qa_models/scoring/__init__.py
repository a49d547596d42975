"""Exact match and F1 by each benchmark's rules, and which questions may count towards them."""
