import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxtrip.trips.model.dropout import hashed_dropout, hashed_uniform


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.9])
def test_it_drops_its_share_and_keeps_the_mean(rate):
    values = hashed_dropout(jax.random.key(0), jnp.ones((9, 111, 333)), rate)
    assert (values == 0).mean() == pytest.approx(rate, abs=0.004)
    assert values.mean() == pytest.approx(1, abs=0.02)


def test_neighbours_and_other_keys_are_independent():
    first, second = (np.asarray(hashed_uniform(jax.random.key(n), (512, 512))) for n in (0, 1))
    others = [second, *(np.roll(first, shift) for shift in (1, 2, 128, 512, 1 << 15))]
    for other in others:
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.01
    assert 0.9 < first.mean(axis=0).var() * 12 * 512 < 1.2
