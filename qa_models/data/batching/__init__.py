"""From tokenised questions to padded batches."""
