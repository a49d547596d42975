"""From bytes to records and back: JSON, CSV, Excel, Parquet. `file_types.py` picks the reader."""
