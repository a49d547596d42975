"""A folder on S3, or on any store that speaks its protocol."""

import errno
import os
import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from typing import TypeVar

from pyarrow import fs

from trainables.storage import retries
from trainables.storage.folder import Folder
from trainables.system.secrets import OWN_S3_KEYS

T = TypeVar("T")


def endpoint_and_region() -> tuple[str | None, str | None]:
    getenv = os.environ.get
    endpoint = getenv("AWS_ENDPOINT_URL_S3") or getenv("AWS_ENDPOINT_URL")
    return endpoint, getenv("AWS_REGION") or getenv("AWS_DEFAULT_REGION")


class _Bucket:
    """The connection to one bucket, with retries."""

    def __init__(self, name: str, endpoint: str | None, region: str | None) -> None:
        self._name, self._endpoint = name, endpoint
        self._filesystem = self._connect(
            region or ("us-east-1" if endpoint else fs.resolve_s3_region(name))
        )
        self._is_located = False
        self._retrier = retries.Retrier(_is_final)

    def call(self, request: Callable[[fs.S3FileSystem], T], kind: retries.Kind) -> T:
        def attempt() -> T:
            if not self._is_located:
                self._locate()
            return request(self._filesystem)

        return self._retrier.run(kind, attempt)

    def _locate(self) -> None:
        """Reconnect if the bucket is not in AWS_REGION. Only this request makes pyarrow say so."""
        try:
            self._filesystem.get_file_info(self._name)
        except OSError as error:
            if found := re.search(r"the bucket is located in '([\w-]+)'", str(error)):
                self._filesystem = self._connect(found[1])
            elif "NETWORK_CONNECTION" in str(error):  # a store may refuse just this request
                raise
        self._is_located = True

    def _connect(self, region: str) -> fs.S3FileSystem:
        key, secret = map(os.environ.get, OWN_S3_KEYS)
        return fs.S3FileSystem(
            **({"access_key": key, "secret_key": secret} if key and secret else {}),
            endpoint_override=self._endpoint,
            region=region,
            allow_delayed_open=True,  # a small file is then one request
            connect_timeout=3,
            request_timeout=retries.TRY_SECONDS,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),  # it knows no deadline
        )


_bucket = cache(_Bucket)


def _is_final(error: OSError) -> bool:
    refusals = ("ACCESS_DENIED", "NO_SUCH_BUCKET")
    return isinstance(error, FileNotFoundError) or any(code in str(error) for code in refusals)


class S3Folder(Folder):
    """Takes its endpoint, region and keys from the usual AWS_* variables and files."""

    def __init__(self, key: str) -> None:
        self._key = key
        self.location = f"s3://{key}"

    def __truediv__(self, name: str) -> "S3Folder":
        return S3Folder(f"{self._key}/{name}")

    def names(self) -> list[str]:
        names = {info.base_name for info in self._listing(recursive=False)}
        return sorted(name for name in names if name and not name.startswith("."))

    def stamps(self, name: str) -> dict[str, Hashable]:
        """Size and modification time from one listing, which returns 1,000 files a request."""
        found: dict[str, Hashable] = {}
        for info in self._listing(recursive=True):
            folder, _, rest = info.path.removeprefix(f"{self._key}/").partition("/")
            if rest == name:
                found[folder] = info.size, info.mtime_ns
            else:
                found.setdefault(folder, None)
        return {folder: found[folder] for folder in sorted(found) if folder[:1] not in ("", ".")}

    def has(self, name: str) -> bool:
        return (self / name)._kind() != fs.FileType.NotFound

    def read(self, name: str) -> bytes:
        def get(filesystem: fs.S3FileSystem) -> bytes:
            path = f"{self._key}/{name}"
            with filesystem.open_input_stream(path, compression=None) as stream:
                content: bytes = stream.readall()
            # pyarrow asks for the size first, and cuts a file that was replaced since to that size.
            if filesystem.get_file_info(path).size != len(content):
                raise OSError(errno.EAGAIN, "it changed while it was read")
            return content

        return (self / name)._call(get)

    def write(self, name: str, content: bytes) -> None:
        def put(filesystem: fs.S3FileSystem) -> None:
            with filesystem.open_output_stream(f"{self._key}/{name}", compression=None) as stream:
                stream.write(content)

        (self / name)._call(put, "write")

    def delete(self) -> None:
        with suppress(FileNotFoundError):
            kind = self._kind()
            if kind == fs.FileType.Directory:
                self._call(lambda filesystem: filesystem.delete_dir(self._key), "write")
            elif kind == fs.FileType.File:
                self._call(lambda filesystem: filesystem.delete_file(self._key), "write")

    def _listing(self, recursive: bool) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self._key, allow_not_found=True, recursive=recursive)
        return self._call(lambda filesystem: filesystem.get_file_info(selector))

    def _kind(self) -> fs.FileType:
        return self._call(lambda filesystem: filesystem.get_file_info(self._key)).type

    def _call(self, request: Callable[[fs.S3FileSystem], T], kind: retries.Kind = "read") -> T:
        try:
            return _bucket(self._key.partition("/")[0], *endpoint_and_region()).call(request, kind)
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, "No such file", self.location) from None
        except OSError as error:
            raise OSError(errno.EIO, error.strerror or str(error), self.location) from None
