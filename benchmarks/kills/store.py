"""moto's S3 server, with the fault that a file names: `python -m ... IP PORT FILE`."""

import logging
import random
import sys
import time
from collections.abc import Callable, Iterable
from http import HTTPStatus
from pathlib import Path
from typing import Any

from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import run_simple

_MAX_DELAY_SECONDS = 3


def _error(fault: str, method: str) -> tuple[HTTPStatus, str] | None:
    """The status and the code with which S3, or MinIO for a full disk, turns a request down."""
    if fault == "full" and method == "PUT":
        return HTTPStatus.INSUFFICIENT_STORAGE, "XMinioStorageFull"
    if fault == "throttling" and random.random() < 0.5:
        return HTTPStatus.SERVICE_UNAVAILABLE, "SlowDown"
    if fault == "refusing":
        return HTTPStatus.FORBIDDEN, "AccessDenied"
    return None


def main(ip: str, port: str, fault_file: str) -> None:
    s3 = create_backend_app("s3")

    def serve(request: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
        fault = Path(fault_file).read_text()
        if fault == "slow":
            time.sleep(random.uniform(0, _MAX_DELAY_SECONDS))
        if not (error := _error(fault, request["REQUEST_METHOD"])):
            return s3(request, respond)
        status, code = error
        respond(f"{status.value} {status.phrase}", [("Content-Type", "application/xml")])
        return [f"<Error><Code>{code}</Code><Message>{status.phrase}</Message></Error>".encode()]

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    run_simple(ip, int(port), serve, threaded=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
