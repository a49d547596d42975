"""Answering any number of questions in bounded memory, so that an interruption loses nothing."""
