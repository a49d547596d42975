"""A study, run with qatune, of why the Transformers of the 2018 CS224n report failed."""
