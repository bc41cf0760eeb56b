import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxtrip.core import adamw

RATES = adamw.Rates(learning=0.01, decay=0.1)


def by_optax(table, gradients):
    optimiser = optax.adamw(RATES.learning, weight_decay=RATES.decay)

    def step(carry, gradient):
        updates, state = optimiser.update(gradient, carry[1], carry[0])
        return (optax.apply_updates(carry[0], updates), state), None

    return jax.lax.scan(step, (table, optimiser.init(table)), gradients)[0][0]


def test_dense_is_optax_adamw():
    table, *gradients = jnp.asarray(np.random.default_rng(0).normal(size=(6, 3, 2)), "f")
    ours, moments = table, adamw.init_dense(table)
    for gradient in gradients:
        ours, moments = adamw.update_dense(ours, gradient, moments, RATES)
    np.testing.assert_allclose(ours, by_optax(table, jnp.stack(gradients)), rtol=1e-5)


def test_a_rarely_visited_row_ends_where_dense_adamw_takes_it():
    table, gradients = jnp.ones((3, 2)), np.zeros((1000, 3, 2), "f")
    gradients[[400, 700], 1] = [[1, -2], [3, 1]]
    ours, moments = table, adamw.init_rows(table)
    for step in (401, 701, 1000):
        rows, gradient = jnp.array([1, 3]), jnp.asarray(gradients[step - 1, [1, 1]])
        ours, moments = adamw.update_rows(ours, rows, gradient, moments, jnp.int32(step), RATES)
    np.testing.assert_allclose(
        ours[1], by_optax(table, gradients)[1], atol=0.01
    )  # It moves by 0.3.
    assert (ours[::2] == 1).all()
