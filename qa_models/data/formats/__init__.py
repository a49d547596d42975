"""File formats: parse JSON, CSV, Excel and Parquet into records, and write them back.

To add a file format:

1. Write a module like `parquet_files.py`, whose function yields `(place, record)`. The place, such
   as "row 3", appears in error messages, and the record is a dict. `qa_models.data.schema` works
   out what its keys mean. For a table of text with a header row, use `headers.named_rows`.
2. Recognise the format in `_choose_reader` in `file_types.py`.
3. Add its extension to `_EXTENSIONS` in `qa_models/data/files/shards.py`, so that it is found in
   folders, and to `_FILE_EXTENSION` in `qa_models/dataset/sources.py`, so that a mistyped path is
   not looked up on the Hub.
4. Test it in `tests/qa_models/data/test_formats.py`.
"""
