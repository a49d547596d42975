"""moto's S3 server, which refuses to store while a file exists: `python -m ... IP PORT FILE`."""

import logging
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import run_simple

# What MinIO answers when its disk is full.
_FULL = b"<Error><Code>XMinioStorageFull</Code><Message>The disk is full.</Message></Error>"


def main(ip: str, port: str, full: str) -> None:
    s3 = create_backend_app("s3")

    def serve(request: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
        if request["REQUEST_METHOD"] == "PUT" and Path(full).exists():
            respond("507 Insufficient Storage", [("Content-Type", "application/xml")])
            return [_FULL]
        return s3(request, respond)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    run_simple(ip, int(port), serve, threaded=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
