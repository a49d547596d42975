"""A run as it is stored: its record, who may write it, and what it takes from elsewhere."""
