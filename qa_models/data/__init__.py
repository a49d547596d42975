"""From question files to batches of tensors."""
