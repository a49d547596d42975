"""Refusing, before Ray starts, trials that this machine cannot hold."""

import os
from collections.abc import Iterator, Mapping

import torch

from cluster.spec import Spec
from search_spaces.errors import SpecError


def check_resources(spec: Spec, node: Mapping[str, float] | None = None) -> None:
    for error in shortfalls(spec, node):
        raise error


def shortfalls(spec: Spec, node: Mapping[str, float] | None = None) -> Iterator[SpecError]:
    """What a trial asks for beyond a node's `cpus` and `gpus`; by default, this machine's."""
    have = node or {"cpus": _usable_cpus(), "gpus": torch.cuda.device_count()}
    for kind, wanted in spec.resources:
        if wanted > have[kind]:
            yield spec.place(f"resources.{kind}").error(
                f"resources.{kind}: a trial asks for {wanted:g}, and this machine has "
                f"{have[kind]:g}. Pass --set resources.{kind}={have[kind]:g}, or run it elsewhere."
            )


def _usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
