"""The random choices from which both generators draw a program."""

import random
from collections.abc import Sequence
from typing import TypeVar

Item = TypeVar("Item")


class Choices:
    """A seed gives the same program only for as long as the same choices are made in the same order."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, items: Sequence[Item]) -> Item:
        return self.random.choice(items)

    def between(self, least: int, most: int) -> int:
        """Both ends are included."""
        return self.random.randint(least, most)
