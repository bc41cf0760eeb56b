"""Business rules, for trips and hotels. They strike items out of a ranking before it is cut at k.

where.py       conditions on the items' columns, such as price<200
candidates.py  the items that are on offer: to all, or to each session
allowed.py     `Rules`, and the masks that they come to
"""
