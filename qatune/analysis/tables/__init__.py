"""The tables of `qatune table`. To add a view, see `views.py`."""
