"""The kinds of fault. Each returns once the training has got further."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from random import Random
from typing import NamedTuple

import psutil

from benchmarks.kills import reader
from benchmarks.kills.site import Site

_MAX_OUTAGE_SECONDS = 12  # longer than the trials' patience and Ray's node timeout
WORKER, TRIAL_PROCESS = "Trainable", "trainables.worker.trial_process"  # as in their command lines


class Fault(NamedTuple):
    weight: int
    inject: Callable[[Site, Random], None]
    needs_new_config: bool = False


def named(processes: list[psutil.Process], name: str) -> list[psutil.Process]:
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if name in " ".join(process.cmdline()):
                found.append(process)
    return found


def _kill_driver(site: Site, rng: Random) -> None:
    site.driver.kill()
    site.driver.wait()


def _kill_process(name: str, site: Site, rng: Random) -> None:
    chance = rng.random()
    found = site.until(lambda: named(site.head.processes() + site.other.processes(), name))
    with suppress(psutil.NoSuchProcess):
        found[int(chance * len(found))].kill()


def _kill_node(site: Site, rng: Random) -> None:
    site.other.kill_node()


def _kill_head(site: Site, rng: Random) -> None:
    """The driver is on that host, and the other node cannot join a new head unless it restarts."""
    _kill_driver(site, rng)
    for host in site.hosts:
        host.kill_node()


def _cut_link(site: Site, rng: Random) -> None:
    site.other.run("ip link set cable down")
    _wait_out(rng)
    site.other.run("ip link set cable up")


def _stall_store(site: Site, rng: Random) -> None:
    site.store.send_signal(signal.SIGSTOP)
    _wait_out(rng)
    site.store.send_signal(signal.SIGCONT)


def _upset_store(fault: str, site: Site, rng: Random) -> None:
    site.store_fault.write_text(fault)
    _wait_out(rng)
    site.store_fault.write_text("")


def _fill_memory(site: Site, rng: Random) -> None:
    with rng.choice(site.hosts).memory_full():
        _wait_out(rng)


def _fill_disk(site: Site, rng: Random) -> None:
    with rng.choice(site.hosts).disk_full():
        _wait_out(rng)


def _wait_out(rng: Random) -> None:
    time.sleep(rng.uniform(1, _MAX_OUTAGE_SECONDS))


def _infrastructure(weight: int, harm: Callable[[Site, Random], None]) -> Fault:
    def inject(site: Site, rng: Random) -> None:
        time.sleep(rng.uniform(0, 1.5))
        site.until(lambda: True)
        harm(site, rng)
        site.await_progress()

    return Fault(weight, inject)


def _config(weight: int, *faults: str) -> Fault:
    """A fault in a config. It returns at once, and the next new config gets the fault."""
    return Fault(weight, lambda site, rng: reader.order(site.folder, rng.choice(faults)), True)


FAULTS = {
    "killed driver": _infrastructure(7, _kill_driver),
    "killed worker": _infrastructure(8, partial(_kill_process, WORKER)),
    "killed trial process": _infrastructure(12, partial(_kill_process, TRIAL_PROCESS)),
    "killed node": _infrastructure(6, _kill_node),
    "cut link": _infrastructure(10, _cut_link),
    "stalled store": _infrastructure(10, _stall_store),
    "full store": _infrastructure(4, partial(_upset_store, "full")),
    "slow store": _infrastructure(6, partial(_upset_store, "slow")),
    "throttling store": _infrastructure(6, partial(_upset_store, "throttling")),
    "refusing store": _infrastructure(4, partial(_upset_store, "refusing")),
    "node without memory": _infrastructure(8, _fill_memory),
    "full disk": _infrastructure(7, _fill_disk),
    "hanging config": _config(10, "hangs", "holds the GIL"),
    "raising config": _config(20, "raises", "opens a missing file"),
    "crashing config": _config(5, "crashes"),
    "killed head": _infrastructure(1, _kill_head),
}


def draw(count: int, kinds: list[str], rng: Random) -> list[str]:
    """One of each kind, as far as `count` goes, and the rest by their weights."""
    drawn = kinds[:count]
    drawn += rng.choices(kinds, [FAULTS[kind].weight for kind in kinds], k=count - len(drawn))
    rng.shuffle(drawn)
    return drawn
