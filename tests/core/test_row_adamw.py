import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxtrip.core.numerics import row_adamw

RATE, DECAY = 0.01, 0.1


def by_optax(table, gradients):
    optimiser = optax.adamw(RATE, weight_decay=DECAY)

    def step(carry, gradient):
        updates, state = optimiser.update(gradient, carry[1], carry[0])
        return (optax.apply_updates(carry[0], updates), state), None

    return jax.lax.scan(step, (table, optimiser.init(table)), gradients)[0][0]


def test_a_rarely_visited_row_ends_where_dense_adamw_takes_it():
    table, gradients = jnp.ones((3, 2)), np.zeros((1000, 3, 2), "f")
    gradients[[400, 700], 1] = [[1, -2], [3, 1]]
    ours, state = table, row_adamw.init(table)
    for step in (401, 701, 1000):
        rows, gradient = jnp.array([1, 3]), jnp.asarray(gradients[step - 1, [1, 1]])
        ours, state = row_adamw.update(ours, rows, gradient, state, jnp.int32(step), RATE, DECAY)
    # The row moves by 0.3.
    np.testing.assert_allclose(ours[1], by_optax(table, gradients)[1], atol=0.01)
    assert (ours[::2] == 1).all()
