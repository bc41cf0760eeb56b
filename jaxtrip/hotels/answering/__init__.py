"""The tables that `HotelRecommender` returns, with the user's ids in place of rows."""
