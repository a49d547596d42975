"""The files and folders that commands write: whether each may be written, and how."""
