import numpy as np
import pytest

from ketlearn import recommend


@pytest.fixture(scope="session")
def clubs():
    """Four clubs of 30 users. Each user rates 8 of the club's 15 items, and one other."""
    rng, rows = np.random.default_rng(0), []
    for user in range(120):
        own = 15 * (user % 4) + rng.permutation(15)[:8]
        rows += [(f"u{user}", f"i{item}", rng.integers(4, 6)) for item in own]
        rows.append((f"u{user}", f"i{(own[0] + rng.integers(15, 45)) % 60}", 1))
    return recommend.Ratings.from_columns(*zip(*rows, strict=True))


@pytest.fixture(scope="session")
def movielens(real_data):
    return recommend.read_ratings(real_data.parent / "ratings" / "ml-latest-small" / "ratings.csv")
