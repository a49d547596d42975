"""A search space as a flat list of settings, for peers without conditional spaces."""

from typing import Any

from cluster.search.surrogate.cube import Cube
from search_spaces.distributions import Choice, Distribution
from search_spaces.space import Config, Space


class FlatSpace:
    """A branch becomes one more choice. Options are given labels, since they may be any value."""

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
        """A config as a flat point, without the settings of branches that it does not take."""
        located = self._space.locate(config).items()
        return {
            name: labels(domain)[domain.options.index(at)] if isinstance(domain, Choice) else at
            for name, (domain, at) in located
        }


def labels(choice: Choice) -> list[str]:
    return [f"option {number}" for number in range(len(choice.options))]
