"""Each baseline in plain words. The docs have their exact rules."""

MEANINGS = {
    "popularity": "The most visited or clicked, whatever came before.",
    "transitions": "Wherever training trips most often went from the latest place.",
    "booking_rule": (
        "Back to the first place, or stay at the latest. Then where others went from there, and "
        "the most visited of any region that it has."
    ),
    "shares": (
        "Where others went from the latest place, plus what shares trips with any place so far. "
        "Recent places count more."
    ),
    "session_knn": "The places of the 100 training trips that are most like this one.",
    "user_history": "Where this user went from here before, and then their own most visited.",
    "nearest": "The places nearest to the latest one.",
    "cooccurrence": "Whatever shares the most sessions with those chosen so far.",
    "random_walk": (
        "Where a short random walk leads, from those chosen so far through other sessions that "
        "have them."
    ),
}
