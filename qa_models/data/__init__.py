"""The data pipeline, from question files to batches of tensors.

In order: `files` opens the bytes, `formats` parses them into records, `schema` maps records to the
questions of `examples`, `tokenization` splits the text, and `batching` pads it. To add a file
format, see `formats/__init__.py`.
"""
