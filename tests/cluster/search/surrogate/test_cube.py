import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cluster.search.surrogate.cube import Cube
from cluster.spec.spec import load_spec

SPACE = load_spec("squad-gpu", {"train.clip": {"choice": [None, 1, 5]}}).space


@given(st.integers(0, 999))
def test_a_point_is_a_config_of_the_space_and_is_found_again(seed):
    cube, rng = Cube(SPACE), np.random.default_rng(seed)
    points = cube.random(3, rng)
    for point in [*points, *cube.around(points, np.full((3, 1), 0.4), rng)]:
        choices = cube.choices(point)
        config = SPACE.draw(lambda name, _, choices=choices: choices[name])
        assert {name: value for name, (_, value) in SPACE.locate(config).items()} == choices
        np.testing.assert_allclose(cube.locate(config), point, atol=1e-9)
