"""File formats: parse JSON, CSV, Excel and Parquet into records, and write them back.

To add one, see docs/development.md#add-a-file-format.
"""
