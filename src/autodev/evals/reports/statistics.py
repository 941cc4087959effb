"""The few statistics that the reports need. SciPy would be a large dependency for these."""

from math import comb, sqrt

_Z = 1.959964  # for 95%


def pass_at(k: int, passed: int, samples: int) -> float:
    """The chance that one of k attempts, drawn from a task's samples, passes."""
    return 1 - comb(samples - passed, k) / comb(samples, k)


def interval(rate: float, tasks: int) -> tuple[float, float]:
    """Wilson's, over tasks. With several samples of each it errs on the wide side."""
    centre, spread = rate + _Z**2 / (2 * tasks), _Z * sqrt(rate * (1 - rate) / tasks + _Z**2 / (4 * tasks**2))
    low, high = ((centre + side * spread) / (1 + _Z**2 / tasks) for side in (-1, 1))
    return round(max(low, 0.0), 4), round(min(high, 1.0), 4)


def sign_test(wins: int, losses: int) -> float:
    """Two-sided and exact. On passes and failures, this is McNemar's test."""
    term = tail = 1
    for number in range(min(wins, losses)):
        tail += (term := term * (wins + losses - number) // (number + 1))
    return float(min(1.0, 2 * tail / 2 ** (wins + losses)))
