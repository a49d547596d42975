"""The models that `model.name` may name, one file each.

To add one, see docs/development.md#add-a-reader. `plugins.py` loads those of users.
"""
