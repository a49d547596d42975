"""A question with its context and answers, and the checks and repairs that apply to any source."""
