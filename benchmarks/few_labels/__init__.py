"""A few hundred labels: `own-data` and `retrain` against one plain fine-tuning."""
