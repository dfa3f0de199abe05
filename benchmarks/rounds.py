"""The figures of a run, round by round.

A shared machine's speed can double between rounds. So a ratio is taken as soon as both of its figures are there,
from the latest of each, and only then is its median taken.
"""

from collections import defaultdict
from contextlib import suppress
from statistics import median

from benchmarks.report import targets


class Rounds:
    def __init__(self):
        self._figures, self._results = defaultdict(lambda: defaultdict(list)), defaultdict(list)
        self.begin_another()

    def begin_another(self):
        self._latest, self._judged = {}, set()

    def add(self, setting, lines):
        """Take all that one module has printed."""
        for line in lines:
            key = line["name"], line["work"], setting
            numbers = {name: value for name, value in line.items() if isinstance(value, int | float)}
            if key not in self._latest:  # a part that repeats a measure does so only to compare with it
                for name, value in numbers.items():
                    self._figures[key][name].append(value)
            self._latest[key] = numbers
        for label, measure, _, _ in targets(self._latest):
            if label not in self._judged:
                with suppress(KeyError):  # its part has not run
                    self._results[label].append(measure())
                    self._judged.add(label)

    def medians(self):
        return {key: {name: median(each) for name, each in found.items()} for key, found in self._figures.items()}

    def verdicts(self):
        """Each target that was measured, with its result in place of its function."""
        return [(label, median(found), *rest) for label, _, *rest in targets({}) if (found := self._results.get(label))]
