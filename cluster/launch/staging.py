"""Copies a search's own files to or from the run's storage, so that the image need not hold them.

`python -m cluster.launch.staging SOURCE TARGET`, each a folder or s3://BUCKET/PREFIX.
"""

import sys

from trainables.storage import open_folder


def stage(source: str, target: str) -> None:
    here, there = open_folder(source), open_folder(target)
    if not here.has("spec.yaml"):
        raise FileNotFoundError(f"{here}: has no spec.yaml. Run setup.sh first.")
    for name in ("code", "data"):
        (here / name).copy_to(there / name)
    there.write("spec.yaml", here.read("spec.yaml"))  # last, since it marks a whole copy


if __name__ == "__main__":
    try:
        stage(*sys.argv[1:])
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, FileNotFoundError) else 1)
