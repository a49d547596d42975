"""The models that `model.name` may name, one file each. `registry.py` lists them."""
