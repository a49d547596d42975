"""The models that `model.name` may name, one file each.

To add a built-in reader, copy `baseline.py`: a `WordReaderConfig` with a `name` and a `build`, and
a `Reader` with a `forward`. Then list the config in `READERS`, in `registry.py`. A reader in a
user's own package needs no change here: see `plugins.py`.
"""
