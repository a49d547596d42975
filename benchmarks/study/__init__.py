"""Why the Transformers of the 2018 CS224n report failed, asked of the product itself."""
