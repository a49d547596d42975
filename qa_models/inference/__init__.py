"""From a question and its context to an answer, with a saved model or one in training."""
