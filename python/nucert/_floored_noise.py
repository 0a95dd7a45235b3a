"""A race whose noise is kept from 0, as by `noise + 1e-6`, which starves its lightest tokens."""

import numpy as np

from ._taps import Array

# The winner's exponential over its share is itself exponential. These span all but 2e-5 of it.
_TIMES = np.geomspace(1e-5, 12, 96)
# From here up a floor must leave the noise as it is, or it is bent in some other way.
_ORDINARY = 2.0**-3


def floored_shares(shares: Array, given: Array, used: Array, slack: Array) -> Array | None:
    """How often each token wins, or None unless the noise is just floored, alike for all.

    A token whose exponential was `given` raced as if it were `used`, to within the share `slack`.
    """
    levels, first, level_of = np.unique(given, return_index=True, return_inverse=True)
    curve = used[first]
    is_floor = (
        (np.abs(np.log(used / curve[level_of])) <= slack + slack[first][level_of]).all()
        and (np.log(curve / levels) >= -slack[first]).all()
        and (np.log(curve / levels) <= 10 * slack[first])[levels >= _ORDINARY].all()
        and levels[-1] >= _ORDINARY
    )
    if not is_floor:
        return None
    # Beyond the levels that were tried, the floor is taken to add what it added at the nearest.
    curve = np.maximum.accumulate(curve)
    used_at = np.concatenate([[max(curve[0] - levels[0], 0)], curve, [curve[-1] + _TIMES[-1]]])
    given_at = np.concatenate([[0], levels, [levels[-1] + _TIMES[-1]]])
    shares = shares / shares.sum()
    wins, before = np.zeros_like(shares), np.zeros_like(shares)
    for end in _TIMES:
        hazards = np.interp(shares * end, used_at, given_at)
        wins += (hazards - before) * np.exp(-(hazards.sum() + before.sum()) / 2)
        before = hazards
    return np.asarray(wins)
