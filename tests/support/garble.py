"""Seeded text for parsers: arbitrary, and valid text with a few slips."""

import random

_ODD = "\0\t\n\r\x1b\x7f\x85\xa0\xb2\xdf\u0130\u0665\u2028\u202e\ud800\ufeff\U0001f600\U0010ffff"
_CHARACTERS = [*map(chr, range(32, 127)), *_ODD]


def garbled(samples, count, *, seed):
    """Yield `count` texts. A tenth are arbitrary, and the rest are samples with up to three changes."""
    rng = random.Random(seed)
    words = [word for sample in samples for word in sample.split()]
    for _ in range(count):
        if rng.random() < 0.1:
            yield "".join(rng.choices(_CHARACTERS, k=rng.randint(0, 60)))
            continue
        text = rng.choice(samples)
        for _ in range(rng.randint(1, 3)):
            start = rng.randint(0, len(text))
            end = start + rng.choice([0, 0, 1, 1, 3, 10])
            piece = text[start:end]
            # The long runs are for limits, and for patterns that backtrack.
            run = piece[:2] * rng.choice([2, 2, 2, 30, 400, 5000])
            word = rng.choice(words)
            text = text[:start] + rng.choice(["", rng.choice(_CHARACTERS), word, f" {word} ", run]) + text[end:]
        yield text
