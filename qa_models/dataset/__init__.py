"""A spec's data: read from its sources, split, tokenised and cached."""
