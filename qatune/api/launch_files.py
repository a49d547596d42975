"""`launch-files`: write the files that start a search on a cluster."""

from pathlib import Path
from typing import Any, cast, get_args

from pydantic import ValidationError

from cluster.launch.launch_files import LaunchOptions, Target, write_launch_files
from cluster.run.moves import open_spec
from cluster.run.time_budget import with_time
from cluster.spec.spec import SpecSource
from qa_models.errors import InputError
from qatune.io.outputs import kinds
from qatune.io.outputs.inputs import spec_inputs
from qatune.io.outputs.targets import output_folder
from search_spaces.errors import suggest
from search_spaces.overrides import Overrides


def launch_files(
    target: str,
    spec: SpecSource,
    out: str | Path,
    overrides: Overrides = (),
    *,
    overwrite: bool = False,
    **options: Any,
) -> list[str]:
    """Write the files that launch a search on `target`. Returns the commands to run next.

    `options` are the command's flags, such as `nodes=4` or `trials_per_node=2`. With `overwrite`,
    `out` may hold files already, and those with the names of the new ones are replaced.
    """
    if target not in get_args(Target):
        raise InputError(f"{target} is not a target. {suggest(target, get_args(Target))}")
    try:
        chosen = LaunchOptions(
            **{key: value for key, value in options.items() if value is not None}
        )
    except ValidationError as error:
        detail = error.errors()[0]
        flag = f"--{detail['loc'][0]}".replace("_", "-")
        raise InputError(f"{flag} cannot be {detail['input']!r}: {detail['msg']}.") from None
    loaded = open_spec(spec, with_time(overrides, chosen.time))
    folder = output_folder(out, kinds.LAUNCH_FILES, spec_inputs(spec, loaded), overwrite)
    with folder.writing() as draft:
        return write_launch_files(
            loaded, cast(Target, target), folder.path.absolute(), draft, chosen
        )
