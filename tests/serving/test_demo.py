from jaxtrip.data.synthetic.island import make_island
from jaxtrip.hotels.methods.registry import read_rules


def test_the_demo_is_one_world():
    island = make_island()
    places = island.places.set_index("city_id")
    markets = places["name"] + ", " + places["hotel_country"]
    assert markets.is_unique
    assert set(island.bookings["city_id"]) == set(places.index)
    assert set(island.bookings["hotel_country"]) == set(places["hotel_country"])
    assert set(island.catalog["market"]) == set(island.clicks["market"]) == set(markets)
    assert set(island.searches.query("kind == 'place'")["query"]) == set(markets)
    assert set(island.mentions["hotel"]) == set(island.catalog["item_id"])
    assert set(island.mentions["concept"]) <= set(read_rules("concepts"))
    centres = places.set_axis(markets).loc[island.catalog["market"], ["latitude", "longitude"]]
    assert abs(centres.to_numpy() - island.catalog[centres.columns].to_numpy()).max() < 0.1
    moves = places.loc[island.bookings["city_id"], "longitude"].to_numpy()
    moves = island.bookings.assign(move=moves).groupby("utrip_id")["move"].diff().abs()
    assert moves.median() < places["longitude"].std() / 2  # So a trip makes a route on the map.
