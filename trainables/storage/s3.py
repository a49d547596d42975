"""A folder on S3, or on any store that speaks its protocol.

It keeps to the requests that all such stores take: no checksums in trailers, and no deletes in
batches. Google Cloud Storage refuses the first, and older MinIO servers both.
"""

import errno
import io
import os
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import PurePosixPath
from typing import Any, TypeVar

import boto3
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from urllib3.exceptions import HTTPError

from trainables.storage import retries
from trainables.storage.folder import Folder
from trainables.system.secrets import OWN_S3_KEYS, redacted

T = TypeVar("T")

_CONNECTIONS = 16
# A file is one request as far as S3 allows, since a killed upload in parts is paid for until it is
# aborted. A checkpoint's files are far smaller.
_UPLOADS = TransferConfig(
    multipart_threshold=4 * 2**30, multipart_chunksize=2**30, use_threads=False
)
_REFUSALS = ("AccessDenied", "NoSuchBucket", "InvalidAccessKeyId", "SignatureDoesNotMatch", "403")


def endpoint_and_region() -> tuple[str | None, str | None]:
    getenv = os.environ.get
    endpoint = getenv("AWS_ENDPOINT_URL_S3") or getenv("AWS_ENDPOINT_URL")
    return endpoint, getenv("AWS_REGION") or getenv("AWS_DEFAULT_REGION")


class _Store:
    """The connection to one store, with retries."""

    def __init__(self, endpoint: str | None, region: str | None) -> None:
        key, secret = map(os.environ.get, OWN_S3_KEYS)
        keys = {"aws_access_key_id": key, "aws_secret_access_key": secret} if key and secret else {}
        config = Config(
            connect_timeout=min(5, retries.TRY_SECONDS),
            read_timeout=retries.TRY_SECONDS,
            retries={"total_max_attempts": 1},  # its own know no deadline
            max_pool_connections=_CONNECTIONS,
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        url = f"https://{endpoint}" if endpoint and "://" not in endpoint else endpoint
        self._client = boto3.Session(**keys).client("s3", region, endpoint_url=url, config=config)
        self._retrier = retries.Retrier(lambda error: error.errno != errno.EIO)

    def call(self, request: Callable[[Any], T], kind: retries.Kind) -> T:
        def attempt() -> T:
            try:
                return request(self._client)
            except (BotoCoreError, ClientError, HTTPError) as error:
                raise OSError(_errno(error), str(error)) from None

        return self._retrier.run(kind, attempt)


_store = cache(_Store)


def _errno(error: Exception) -> int:
    """EIO if a retry may help."""
    code = error.response.get("Error", {}).get("Code") if isinstance(error, ClientError) else ""
    if code in ("NoSuchKey", "404"):
        return errno.ENOENT
    return errno.EACCES if code in _REFUSALS or isinstance(error, NoCredentialsError) else errno.EIO


class S3Folder(Folder):
    """Takes its endpoint, region and keys from the usual AWS_* variables and files."""

    def __init__(self, path: str) -> None:
        self.location = f"s3://{path}"
        self._path = path
        self._bucket, _, self._key = path.partition("/")
        self._prefix = f"{self._key}/" if self._key else ""

    def __truediv__(self, name: str) -> "S3Folder":
        return S3Folder(f"{self._path}/{name}")

    def names(self) -> list[str]:
        names = {name.rstrip("/") for name in self._listing(Delimiter="/")}
        return sorted(name for name in names if name and not name.startswith("."))

    def stamps(self, name: str) -> dict[str, Hashable]:
        """The ETags from one listing, which returns 1,000 files a request."""
        found: dict[str, Hashable] = {}
        for path, tag in self._listing().items():
            folder, _, rest = path.partition("/")
            if rest == name:
                found[folder] = tag
            else:
                found.setdefault(folder, None)
        return {folder: found[folder] for folder in sorted(found) if folder[:1] not in ("", ".")}

    def has(self, name: str) -> bool:
        child = self / name
        with suppress(FileNotFoundError):
            return bool(child._call(lambda s3: s3.head_object(Bucket=self._bucket, Key=child._key)))
        below = {"Bucket": self._bucket, "Prefix": child._prefix, "MaxKeys": 1}
        return bool(child._call(lambda s3: s3.list_objects_v2(**below)).get("Contents"))

    def read(self, name: str) -> bytes:
        file = {"Bucket": self._bucket, "Key": self._prefix + name}
        return (self / name)._call(lambda s3: s3.get_object(**file)["Body"].read())

    def write(self, name: str, content: bytes) -> None:
        file = self._bucket, self._prefix + name
        (self / name)._call(
            lambda s3: s3.upload_fileobj(io.BytesIO(content), *file, Config=_UPLOADS), "write"
        )

    def delete(self) -> None:
        def remove(key: str) -> None:
            with suppress(FileNotFoundError):  # S3 passes over a missing file, and Google does not
                self._call(lambda s3: s3.delete_object(Bucket=self._bucket, Key=key), "write")

        files = [self._prefix + path for path in self._listing()]
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            list(pool.map(remove, files))
        # It may be a file itself. And a store such as SeaweedFS keeps folders that are empty.
        folders = {str(parent) for file in files for parent in PurePosixPath(file).parents}
        below = sorted((each for each in folders if each.startswith(self._prefix)), reverse=True)
        for key in [*below, self._key]:
            if key not in ("", "."):
                remove(key)

    def _listing(self, **options: str) -> dict[str, str | None]:
        """The paths below this folder, each with its ETag if it is a file."""

        def request(s3: Any) -> dict[str, str | None]:
            found: dict[str, str | None] = {}
            paginator = s3.get_paginator("list_objects_v2")
            for page in paginator.paginate(Bucket=self._bucket, Prefix=self._prefix, **options):
                found |= {each["Key"]: each.get("ETag") for each in page.get("Contents", ())}
                found |= {each["Prefix"]: None for each in page.get("CommonPrefixes", ())}
            return {path.removeprefix(self._prefix): tag for path, tag in found.items()}

        return self._call(request)

    def _call(self, request: Callable[[Any], T], kind: retries.Kind = "read") -> T:
        try:
            return _store(*endpoint_and_region()).call(request, kind)
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, "No such file", self.location) from None
        except (OSError, BotoCoreError, ValueError) as error:  # the last two of a wrong set-up
            cause = getattr(error, "strerror", None) or str(error)
            raise OSError(errno.EIO, redacted(cause), self.location) from None
