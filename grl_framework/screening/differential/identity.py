"""Identity evidence: the likelihood ratio of a document's embedding, given its reference's."""

import numpy as np
from attrs import frozen

from grl_framework.metrics.roc import Array
from grl_framework.plugin.interfaces import Embedding, Pixels, Points, Recogniser

DEGREES_OF_FREEDOM = 50  # heavy tails, because capture sessions can be a day or decades apart


def embed_with_flip(recogniser: Recogniser, frame: Pixels, points: Points) -> Embedding:
    """Return the mean embedding of `frame` and its mirror image, which reduces pose and lighting effects."""
    views = (frame, frame[:, ::-1].copy())
    return np.asarray(np.mean([recogniser.embed(view, points) for view in views], axis=0))


@frozen(eq=False)
class IdentityModel:
    """Student's t distributions of the document's embedding, conditional on the reference's.

    Hypothesis 0 is a bona fide document. Each other is a morph with the subject in the role of one parent.
    """

    centre: Array  # (width,)
    basis: Array  # (width, k)
    slopes: Array  # (hypotheses, k, k); a distribution's mean is reference @ slope + shift
    shifts: Array  # (hypotheses, k)
    whitening: Array  # (hypotheses, k, k), triangular

    def compute_log_ratio(self, documents: Embedding, references: Embedding) -> Array:
        """Map two (count, width) arrays to (count,) log-likelihood ratios of morph to bona fide."""
        documents, references = self._project_embeddings(documents), self._project_embeddings(references)
        residuals = (documents - references @ self.slopes - self.shifts[:, None]) @ self.whitening
        log_determinants = np.log(np.diagonal(self.whitening, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        exponent = (DEGREES_OF_FREEDOM + self.basis.shape[1]) / 2
        squared_norms = np.square(residuals).sum(axis=2)
        bona_fide, *morphs = log_determinants - exponent * np.log1p(squared_norms / DEGREES_OF_FREEDOM)
        return np.asarray(np.logaddexp.reduce(morphs) - np.log(len(morphs)) - bona_fide)

    def _project_embeddings(self, embeddings: Embedding) -> Array:
        return np.asarray((np.asarray(embeddings, np.float64) - self.centre) @ self.basis)
