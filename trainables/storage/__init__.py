"""Storage for runs, checkpoints and models, on disk or S3. Files are written atomically."""

from pathlib import Path

from qa_models.errors import InputError
from trainables.storage.folder import Folder, Location
from trainables.storage.local import LocalFolder

__all__ = ["Folder", "LocalFolder", "Location", "open_folder"]


def open_folder(location: Location) -> Folder:
    scheme, separator, rest = str(location).partition("://")
    if not separator:
        return LocalFolder(Path(location).expanduser().absolute())
    if scheme != "s3" or not rest.strip("/") or "@" in rest.partition("/")[0]:
        raise InputError(
            f"{scheme}://...: a run's place is a folder or s3://BUCKET/PREFIX, with any keys in "
            "the AWS_* variables."
        )
    from trainables.storage.s3 import S3Folder  # only now, since boto3 is slow to import

    return S3Folder(rest.strip("/"))
