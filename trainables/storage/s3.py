"""A folder on S3, or on any store that speaks its protocol."""

import errno
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TypeVar

from pyarrow import fs

from trainables.storage.folder import Folder

T = TypeVar("T")
# Seconds between tries, once the store has been seen to work. Before that, a fault is reported
# at once, since it is then most likely a wrong address or key.
_PAUSES = (1, 2, 4, 8, 15, 30, 30, 30)


class _Bucket:
    def __init__(self, name: str, endpoint: str | None, region: str | None) -> None:
        self._proven = False
        self.files = fs.S3FileSystem(
            endpoint_override=endpoint,
            region=region or ("us-east-1" if endpoint else fs.resolve_s3_region(name)),
            allow_delayed_open=True,  # a small file is then one request
            connect_timeout=3,
            request_timeout=30,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=2),
        )

    def attempt(self, request: Callable[[fs.S3FileSystem], T]) -> T:
        for pause in _PAUSES if self._proven else ():
            try:
                return request(self.files)
            except OSError as error:
                if isinstance(error, FileNotFoundError) or "ACCESS_DENIED" in str(error):
                    raise
                if "NO_SUCH_BUCKET" in str(error):
                    raise
                time.sleep(pause)
        result = request(self.files)
        self._proven = True
        return result


_bucket = cache(_Bucket)


class S3Folder(Folder):
    """Takes its endpoint, region and keys from the usual AWS_* variables and files."""

    def __init__(self, key: str) -> None:
        self._key = key
        self.location = f"s3://{key}"

    def __truediv__(self, name: str) -> "S3Folder":
        return S3Folder(f"{self._key}/{name}")

    def names(self) -> list[str]:
        selector = fs.FileSelector(self._key, allow_not_found=True)
        found = self._ask(lambda files: files.get_file_info(selector))
        return sorted({info.base_name for info in found if not info.base_name.startswith(".")})

    def has(self, name: str) -> bool:
        return (self / name)._kind() != fs.FileType.NotFound

    def read(self, name: str) -> bytes:
        def get(files: fs.S3FileSystem) -> bytes:
            with files.open_input_stream(f"{self._key}/{name}", compression=None) as stream:
                return stream.readall()

        return (self / name)._ask(get)

    def write(self, name: str, content: bytes) -> None:
        def put(files: fs.S3FileSystem) -> None:
            with files.open_output_stream(f"{self._key}/{name}", compression=None) as stream:
                stream.write(content)

        (self / name)._ask(put)

    def delete(self) -> None:
        with suppress(FileNotFoundError):
            kind = self._kind()
            if kind == fs.FileType.Directory:
                self._ask(lambda files: files.delete_dir(self._key))
            elif kind == fs.FileType.File:
                self._ask(lambda files: files.delete_file(self._key))

    def _kind(self) -> fs.FileType:
        return self._ask(lambda files: files.get_file_info(self._key)).type

    def _ask(self, request: Callable[[fs.S3FileSystem], T]) -> T:
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        try:
            return _bucket(self._key.partition("/")[0], endpoint, region).attempt(request)
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, "No such file", self.location) from None
        except OSError as error:
            raise OSError(errno.EIO, str(error), self.location) from None
