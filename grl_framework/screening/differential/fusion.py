"""Maps each kind of evidence to a log-likelihood ratio, so that the kinds can be added."""

import numpy as np
from attrs import frozen
from numpy.typing import ArrayLike

from grl_framework.metrics.roc import Array

# The assumed fraction of morphs that one kind of evidence cannot detect, such as those of an unknown tool. It
# bounds that kind's log ratio from below, so that it cannot outweigh the other kind.
_UNDETECTABLE_FRACTION = 0.02
_SCORE_EPSILON = 1e-15


@frozen
class PlattScaler:
    """An affine map from a raw logit to the log-likelihood ratio of morph to bona fide."""

    slope: float
    shift: float

    def __call__(self, raw_logits: ArrayLike) -> Array:
        """Return float64 log ratios of the same shape, each at least log(`_UNDETECTABLE_FRACTION`)."""
        log_ratios = self.slope * np.asarray(raw_logits, np.float64) + self.shift
        return np.asarray(
            np.logaddexp(log_ratios + np.log1p(-_UNDETECTABLE_FRACTION), np.log(_UNDETECTABLE_FRACTION))
        )


def score_to_logit(scores: ArrayLike) -> Array:
    """Return the float64 logits of `scores` in [0, 1]. They are finite even for 0 and 1."""
    clipped = np.clip(np.asarray(scores, np.float64), _SCORE_EPSILON, 1 - _SCORE_EPSILON)
    return np.asarray(np.log(clipped) - np.log1p(-clipped))
