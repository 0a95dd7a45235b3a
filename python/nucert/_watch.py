"""Reads the distribution of a sampler that returns only a token, by watching and steering its draw.

There are three kinds of draw. A choice is handed its weights. A race, of which Gumbel-max is one,
takes the best of scores that each hold a weight and a random number. A scan compares one random
number with a running sum. Whatever does not fit is Unwatchable, and its tokens are counted.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from ._floored_noise import floored_shares
from ._protocol import Reply, encode_row
from ._taps import Array, Law, Tap, tapped

# A call of the sampler on one row, with some seed. It returns the token.
Call = Callable[[int], int]

# A share below this is left out. All of them together hold under 2^-12 of the longest row.
_FLOOR = 2.0**-30
# A difference of two float32 sums, or a float32 uniform, is off by up to 2^-23. This doubles that.
_FLOOR_OF_FLOAT32_SCAN = 2.0**-22
# A sum that ends this near 1 is taken to end at 1. It is half the error that the judge allows.
_ROUNDED_END = 2.0**-11
# The ends of the noise are the values that come once in 2^32 draws, or in a day of one busy server.
_RARE = 2.0**-32
# A race is probed with these exponential values, which span what the lightest token needs to win.
_LEVELS = 2.0 ** np.arange(3, -22, -2)
# Its scores must follow them this closely: in proportion, and to half a step of a float32 uniform.
_MISFIT, _NOISE_STEP = 1e-4, 2.0**-25
# Randomness that no tap sees may choose the heaviest token of the easy row, which has a tenth of
# the mass. So many more readings show that 96 times in 100.
_REPEATS = 30
# Each steered call costs as much as the first, so a sampler that takes only long rows gets few.
_LONG_ROW = 4096
# So many outcomes are all steered to. Of more, the heaviest, the lightest and a few others are.
_MOST_STEERED, _MOST_STEERED_ON_TINY_ROWS, _TINY_ROW = 4, 12, 16
_FURTHER_STEERED = 4
_HEAVY_OUTCOMES = 48  # No later one can hold more than a fiftieth of the mass.


class Unwatchable(Exception):
    """The draw is none of the three kinds, or not on this case."""


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise Unwatchable(otherwise)


# From noise of each law to an exponential value, and back. A uniform may be read from either end.
_LINKS: dict[Law, list[tuple[Callable[[Any], Any], Callable[[Any], Any]]]] = {
    "exponential": [(lambda x: x, lambda e: e)],
    "gumbel": [(lambda g: np.exp(-g), lambda e: -np.log(e))],
    "uniform": [
        (lambda u: -np.log(u), lambda e: np.exp(-e)),
        (lambda u: -np.log1p(-u), lambda e: -np.expm1(-e)),
    ],
}
# From a score to a multiple of log(weight / exponential): for Gumbel-max, w / e, and -e / w.
_FORMS: list[Callable[[Array], Array]] = [
    lambda score: score,
    lambda score: np.log(score.clip(min=0)),
    lambda score: -np.log(np.abs(score.clip(max=0))),
]


def _as_noise(law: Law, values: Any, like: Array) -> Array:
    """The nearest values that the generator could have given, repeated to fill its shape."""
    if law == "uniform":
        step = np.finfo(like.dtype).epsneg
        values = np.minimum(np.round(np.asarray(values, np.float64) / step) * step, 1 - float(step))
    return np.resize(values, like.shape).astype(like.dtype)


@dataclass
class _Draw:
    """The share of each outcome, and a way to make the sampler take one of them."""

    shares: Array
    steer: Callable[[int], int]
    floor: float = _FLOOR
    tokens: dict[int, int] = field(default_factory=dict)  # Of the outcomes that have been seen.
    # A scan's outcome past the end of its sum. It may give the token of another outcome.
    leftover: int | None = None


class _Session:
    """The calls for one case. Each has a new seed, so that unseen randomness shows as a misfit."""

    def __init__(self, call: Call, seed: int) -> None:
        self._call, self._seed = call, seed

    def run(self, tap: Tap) -> int:
        self._seed = (self._seed + 1) % 2**31
        with tapped(tap):
            return self._call(self._seed)

    def drawn(self, tap: Tap) -> int:
        token = self.run(tap)
        _require(len(tap.draws) == 1, f"it drew {len(tap.draws)} times, and not once")
        _require(tap.draws[0][0] != "other", "it draws in a way that is not known")
        _require(tap.draws[0][1].itemsize >= 4, "it draws in a 16-bit type")
        return token


class Watcher:
    """Knows one sampler's kind of draw."""

    def __init__(self, call: Call, shortest_row: int) -> None:
        """Learns it from an easy case, or raises Unwatchable."""
        self._is_learnt = False
        self._further = 1 if shortest_row > _LONG_ROW else _FURTHER_STEERED
        session = _Session(call, 0)
        # A sampler that keeps noise for later calls must never be given steered noise.
        for tap in (Tap(), Tap()):
            session.drawn(tap)
        self._law, noise = tap.draws[0]
        self._read: Callable[[_Session, float], _Draw] = self._race
        if self._law == "choice" or (self._law, noise.size) == ("uniform", 1):
            self._read = self._choice if self._law == "choice" else self._scan
        else:
            self._learn_race(session)
        draw = self._read(session, 1.0)
        for _ in range(_REPEATS):
            _require(
                np.array_equal(self._read(session, 1.0).shares, draw.shares), "its shares vary"
            )
        _require(draw.leftover is None, "its running sum does not end at 1")
        steered, others = self._outcomes(draw, _LONG_ROW, 0)
        _require(len(steered) + len(others) > 2, "it has too few outcomes to learn from")
        self._is_learnt = True

    def reply(self, call: Call, length: int, temperature: float, mark: int) -> Reply:
        """`mark` is a number that is the same whenever the case is."""
        session = _Session(call, mark % 2**31)
        draw = self._read(session, temperature)
        steered, others = self._outcomes(draw, length, mark)
        weights = np.concatenate([list(steered.values()), others])
        _require(len(weights) <= length, "it has more outcomes than tokens")
        ends = list(self._ends(draw))
        ends = [ends[mark % len(ends)]] if ends and length > _LONG_ROW else ends
        return {
            "weights": encode_row(weights.clip(max=1)),
            "tokens": list(steered),
            "floor": draw.floor,
            "extremes": [self._at_an_end(session, *end) for end in ends],
        }

    def _outcomes(self, draw: _Draw, length: int, mark: int) -> tuple[dict[int, float], Array]:
        """The tokens that it was steered to, with their shares; and the other shares."""
        shares = draw.shares
        live = np.flatnonzero(shares > draw.floor / 2)
        _require(live.size, "no outcome has a share")
        wanted = {*live.tolist()}
        if live.size > (_MOST_STEERED if length > _TINY_ROW else _MOST_STEERED_ON_TINY_ROWS):
            ranked = live[np.argsort(shares[live], kind="stable")]
            wanted = {ranked[0], ranked[-1]}
            # A fault in what follows the draw may hit one heavy outcome, or many light ones.
            for number in np.random.default_rng(mark).integers(2**31, size=self._further):
                among = min(live.size, _HEAVY_OUTCOMES) if number % 3 else live.size
                wanted.add(ranked[-1 - number // 3 % among])
            wanted |= {*live[[0, -2, -1]]} if draw.leftover is not None else set()
            wanted |= draw.tokens.keys() & {*live.tolist()} if draw.tokens else set()
        steered: dict[int, float] = {}
        for outcome in sorted(map(int, wanted)):
            token = draw.tokens[outcome] if outcome in draw.tokens else draw.steer(outcome)
            _require(token not in steered or outcome == draw.leftover, "two outcomes are one token")
            steered[token] = steered.get(token, 0) + shares[outcome]
        return steered, shares[np.setdiff1d(live, list(wanted), assume_unique=True)]

    def _choice(self, session: _Session, _: float) -> _Draw:
        first = Tap(force=lambda _, weights: int(weights.argmax()))
        token = session.drawn(first)
        weights = first.operands[0][0]
        _require(first.draws[0][0] == "choice", "its kind of draw changed")

        def steer(outcome: int) -> int:
            token = session.drawn(tap := Tap(force=lambda *_: outcome))
            _require(np.array_equal(tap.operands[0][0], weights), "its weights vary")
            return token

        shares = weights.astype(np.float64)
        return _Draw(shares / shares.sum(), steer, tokens={int(weights.argmax()): token})

    def _scan(self, session: _Session, _: float) -> _Draw:
        def at(uniform: float) -> tuple[int, Tap]:
            token = session.drawn(tap := Tap(lambda law, real: _as_noise(law, uniform, real)))
            _require((tap.draws[0][0], tap.draws[0][1].size) == ("uniform", 1), "it did not scan")
            return token, tap

        first, second = at(0.25)[1], at(0.625)[1]
        place = _first_difference(first, second)
        pairs = list(zip(first.operands[place], second.operands[place], strict=True))
        pairs.sort(key=lambda pair: not np.array_equal(*pair))  # The sum is what did not move.
        _require(len(pairs) == 2 and np.array_equal(*pairs[0]), "its running sum varies")
        sums, (low, high) = pairs[0][0], pairs[1]
        _require(low.size == 1 and sums.size and sums.itemsize >= 4, "it compares no running sum")
        scale = float(low[0]) / 0.25
        _require(scale > 0 and abs(float(high[0]) / scale - 0.625) < 1e-6, "it bends its uniform")
        is_narrow = min(sums.itemsize, low.itemsize, first.draws[0][1].itemsize) == 4
        floor = _FLOOR_OF_FLOAT32_SCAN if is_narrow else _FLOOR
        edges = np.append(0, sums.astype(np.float64) / scale)
        _require(np.diff(edges).min() >= -floor / 2, "its running sum falls, or is NaN")
        drift = abs(edges[-1] - 1)
        if drift <= _ROUNDED_END:
            edges /= edges[-1]
        # Rounding may account for that much, and only counting allows for it.
        _require(not _ROUNDED_END < drift <= sums.size * 2.0**-24 * is_narrow, "its sum drifts")
        edges = np.append(np.maximum.accumulate(edges).clip(max=1), 1)
        shares, end = np.diff(edges), float(sums[-1]) / scale if drift <= _ROUNDED_END else 1
        middles = (edges[:-1] + shares / 2) * end
        # No uniform falls where a sum that was rounded up has passed 1.
        reachable = np.flatnonzero((shares > floor / 2) & (middles < 1 - floor / 4))
        _require(reachable.size == np.count_nonzero(shares > floor / 2), "its sum passes 1")
        leftover = len(shares) - 1 if shares[-1] > 0 else None
        return _Draw(shares, lambda outcome: at(middles[outcome])[0], floor, leftover=leftover)

    def _learn_race(self, session: _Session) -> None:
        """On two tokens a wrong form could fit by chance, so the form is fixed here."""
        for link, form in product(_LINKS[self._law], _FORMS):
            with suppress(Unwatchable):
                for shift in range(len(_LEVELS)):
                    self._link, self._form, self._shift = link, form, shift
                    self._race(session, 1.0)
                return
        raise Unwatchable("its scores do not follow its noise")

    def _race(self, session: _Session, temperature: float) -> _Draw:
        to_exponential, to_noise = self._link

        def noise_of(exponentials: Any) -> Callable[[Law, Array], Array]:
            return lambda law, real: _as_noise(law, to_noise(exponentials), real)

        # With the same noise everywhere, the scores are the weights in some form.
        token = session.drawn(level := Tap(noise_of(np.log(2))))
        probe_noise = noise_of(np.roll(_LEVELS, self._shift))

        # The scores that move with the noise are the race's. It is steered as soon as they show.
        def lightest(place: int, moved: Array) -> int | None:
            if place >= len(level.operands) or np.array_equal(level.operands[place][0], moved):
                return None
            logs = self._form(level.operands[place][0].astype(np.float64))
            return int(np.where(logs > logs.max() + np.log(_FLOOR), logs, np.inf).argmin())

        other = session.drawn(probe := Tap(probe_noise, lightest))
        place = _first_difference(level, probe)
        scores, moved = level.operands[place][0], probe.operands[place][0]
        (law, even), (_, uneven) = level.draws[0], probe.draws[0]
        _require(len(level.operands[place]) == 1 and scores.itemsize >= 4, "it holds no race")
        _require(law == self._law and even.size == scores.size == moved.size, "it holds no race")
        logs = self._form(scores.astype(np.float64))
        _require(np.isfinite(logs.max()), "its scores are not finite")
        exponentials = to_exponential(uneven.ravel().astype(np.float64))
        pushes = np.log(to_exponential(float(even.flat[0])) / exponentials)
        gains = self._form(moved.astype(np.float64)) - logs
        sizes = np.abs(logs) + np.abs(gains)
        # The noise is scaled by the temperature, or the logits are, or else a fault has scaled it.
        best = int(logs.argmax())
        for scale in (1.0, temperature, gains[best] / pushes[best]):
            shares = np.exp((logs - logs[best]) / scale)
            rounding = 4 * np.finfo(scores.dtype).eps * (sizes / scale + 1)
            misfit = np.abs(gains / scale - pushes) - _NOISE_STEP / exponentials - rounding
            if scale > 0 and (misfit[shares > _FLOOR] <= _MISFIT).all():
                break
        else:
            # Left to counting, a floor that only long rows have would pass.
            _require(self._is_learnt, "its scores do not follow its noise")
            shares, rounding = (
                np.exp(logs - logs[best]),
                4 * np.finfo(scores.dtype).eps * (sizes + 1),
            )
            live = shares > _FLOOR
            used = exponentials[live] * np.exp(pushes[live] - gains[live])
            floored = floored_shares(
                shares[live], exponentials[live], used, rounding[live] + _MISFIT
            )
            _require(floored is not None, "its scores do not follow its noise")
            shares[live], shares[~live] = floored, 0
        # Scores so large that they round the noise away say nothing of the draw.
        _require(rounding[best] <= 10 * _MISFIT, "its scores swamp its noise")

        def steer(outcome: int) -> int:
            tap = Tap(probe_noise, lambda at, _: outcome if at == place else None)
            token = session.drawn(tap)
            _require(np.array_equal(tap.operands[place][0], moved), "its scores vary")
            return token

        tokens = {best: token} | {int(lightest(place, moved) or 0): other}
        return _Draw(shares / shares.sum(), steer, tokens=tokens)

    def _ends(self, draw: _Draw) -> Iterator[tuple[int, Any]]:
        """Which random number to set, and to what: the heaviest outcome's, and a cut one's."""
        if self._law == "choice":
            return
        places = {int(draw.shares.argmax()), int(draw.shares.argmin())}
        to_noise = _LINKS[self._law][0][1]
        ends = to_noise(np.array([_RARE, -np.log(_RARE)]))
        yield from product([0] if self._read == self._scan else sorted(places), ends)

    def _at_an_end(self, session: _Session, place: int, value: float) -> Reply:
        def steer(law: Law, real: Array) -> Array:
            noise = _as_noise(law, _LINKS[law][0][1](np.log(2)), real)
            noise.flat[place] = _as_noise(law, value, real).flat[0]
            return noise

        tap = Tap(steer, follows=False)
        try:
            token = session.run(tap)
            outcome = f"token {token}"
        except Exception as error:
            token, outcome = -1, f"{type(error).__name__}: {error!s:.200}"
        _require(tap.draws and tap.draws[0][1].size > place, "its kind of draw changed")
        noise = tap.draws[0][1]
        which = f"its {self._law} random number" + (f" {place}" if noise.size > 1 else "")
        return {"token": token, "what": f"{outcome}, when {which} is {noise.flat[place]:.10g}"}


def _first_difference(first: Tap, second: Tap) -> int:
    """The first operation whose operands moved with the noise."""
    for place, (one, other) in enumerate(zip(first.operands, second.operands, strict=False)):
        _require(len(one) == len(other), "its steps change with its noise")
        pairs = zip(one, other, strict=True)
        if not all(np.array_equal(*pair, equal_nan=True) for pair in pairs):
            return place
    raise Unwatchable("its noise was not seen to reach a comparison or an argmax")
