import jax
import jax.numpy as jnp
import pytest

from jaxtrip.trips.model.dropout import hashed_dropout


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.9])
def test_it_drops_its_share_and_keeps_the_mean(rate):
    values = hashed_dropout(jax.random.key(0), jnp.ones((999, 333)), rate)
    assert (values == 0).mean() == pytest.approx(rate, abs=0.004)
    assert values.mean() == pytest.approx(1, abs=0.02)
