"""Batch prediction in bounded memory, which resumes after an interruption."""
