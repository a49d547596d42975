"""The views of `qatune table`. `queries.py` lists them."""
