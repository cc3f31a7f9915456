"""Star ratings from a hidden low-rank model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from data_gen.dataset import Batch, Dataset, scattered, zipf_ranks

MEAN_RATING, BIAS_SPREAD, TASTE_SPREAD, NOISE = 3.3, 0.35, 0.6, 0.6


@dataclass(frozen=True, kw_only=True)
class Ratings(Dataset):
    """`user`, `item` and a `rating` in half stars. A few users and items have most of the ratings."""

    rows: Annotated[int, "how many ratings to make"] = 20_000_000
    users: Annotated[int | None, "how many users; by default one for 150 ratings"] = None
    items: Annotated[int | None, "how many items; by default one for 750 ratings"] = None
    rank: Annotated[int, "the rank of the hidden model"] = 10

    @property
    def values_per_row(self) -> int:
        return 2 * self.rank

    def batch(self, rng: np.random.Generator, rows: int) -> Batch:
        (user_bias, user_factors), (item_bias, item_factors) = self._users, self._items
        user = _popular(rng, len(user_bias), rows, evenness=0.05)
        item = _popular(rng, len(item_bias), rows, evenness=0.005)
        taste = np.einsum("ij,ij->i", user_factors.take(user, axis=0), item_factors.take(item, axis=0))
        noise = NOISE * rng.standard_normal(rows, np.float32)
        rating = MEAN_RATING + user_bias[user] + item_bias[item] + taste + noise
        return {"user": user, "item": item, "rating": np.clip(np.round(2 * rating) / 2, 0.5, 5)}

    @cached_property
    def _users(self) -> tuple[np.ndarray, np.ndarray]:
        return self._biases_and_factors(self.model_rng(0), self.users or max(self.rows // 150, 20))

    @cached_property
    def _items(self) -> tuple[np.ndarray, np.ndarray]:
        return self._biases_and_factors(self.model_rng(1), self.items or max(self.rows // 750, 20))

    def _biases_and_factors(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        values = rng.standard_normal((count, 1 + self.rank), np.float32)
        return BIAS_SPREAD * values[:, 0], (TASTE_SPREAD**2 / self.rank) ** 0.25 * values[:, 1:]


def _popular(rng: np.random.Generator, count: int, rows: int, evenness: float) -> np.ndarray:
    return scattered(zipf_ranks(rng, count, rows, head=1 + int(evenness * count)), count).astype(np.int32)
