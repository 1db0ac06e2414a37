"""What a search keeps of its finished starts at one K: every score, and only the starts that could be chosen."""

from typing import NamedTuple

import numpy as np

from bayesmix.inference.em.ascent import Ascent
from bayesmix.inference.em.queue import take

SAME_OPTIMUM = 0.01  # starts whose objectives differ by less have reached the same optimum


class Best(NamedTuple):
    start: Ascent
    score: float
    hits: int  # the starts that reached it


class Record:
    """A start is dropped once another is as good both in score and in objective."""

    def __init__(self) -> None:
        self.scores, self.objectives = np.zeros(0), np.zeros(0)
        self.kept: dict[int, Ascent] = {}  # by position among the scores, from the highest score down

    def add(self, starts: Ascent, positions: np.ndarray, scores: np.ndarray) -> None:
        """Add the `starts` at some `positions`, which have these `scores`."""
        before, objectives = len(self.scores), np.nan_to_num(starts.objective[positions], nan=-np.inf)
        self.scores, self.objectives = np.append(self.scores, scores), np.append(self.objectives, objectives)
        order = np.argsort(-self.scores, kind="stable")
        highest = np.maximum.accumulate(self.objectives[order])
        self.kept = {
            number: self.kept[number] if number < before else take(take(starts, positions[[number - before]]), 0)
            for number in order[np.append(True, highest[1:] > highest[:-1])]
        }

    def best(self, least: float = -np.inf) -> Best:
        """Among the starts whose objective is at least `least`, or else the highest."""
        allowed = self.objectives >= min(least, self.objectives.max())
        number = next(number for number in self.kept if allowed[number])
        hits = (self.scores[allowed] > self.scores[number] - SAME_OPTIMUM).sum()
        return Best(self.kept[number], self.scores[number], int(hits))
