"""Detection of scores with reversed polarity."""

_MAX_REVERSED_AUC = 0.35


def list_polarity_warnings(
    name: str, auc: float, eer_interval: tuple[float, float] | None, advice: str = "add --reverse"
) -> list[str]:
    """Return one warning if morphs score significantly lower than bona fide photos, and else none."""
    if auc >= 0.5 or (auc > _MAX_REVERSED_AUC and not (eer_interval and eer_interval[0] > 0.5)):
        return []
    return [
        f"{name} gives morphs lower scores than bona fide photos (AUC {auc:.4f}, where 0.5 is chance). "
        f"If its scores are reversed, so that higher means bona fide, {advice}."
    ]
