"""A space as one flat list of settings, for the peers that know no branches."""

from typing import Any

from cluster.search.surrogate.cube import Cube
from search_spaces.distributions import Choice, Distribution
from search_spaces.space import Config, Space


class FlatSpace:
    """A branch is one more choice. A choice's options go by labels, since any value may be one."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self.domains = {axis.name: axis.domain for axis in Cube(space).axes}

    def config(self, point: dict[str, Any]) -> Config:
        def choose(name: str, domain: Distribution) -> Any:
            if isinstance(domain, Choice):
                return domain.options[labels(domain).index(point[name])]
            return min(max(point[name], domain.low), domain.high)

        return self._space.draw(choose)

    def point(self, config: Config) -> dict[str, Any]:
        """It lacks the settings of the branches that the config does not take."""
        located = self._space.locate(config).items()
        return {
            name: labels(domain)[domain.options.index(at)] if isinstance(domain, Choice) else at
            for name, (domain, at) in located
        }


def labels(choice: Choice) -> list[str]:
    return [f"option {number}" for number in range(len(choice.options))]
