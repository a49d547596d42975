"""The length of a warm-up. The analysis needs it too, so this imports no torch."""

_DEFAULT_SHARE = 0.05


def warmup_length(kind: str, steps: int | None, share: float | None, total_steps: int) -> int:
    """In steps, from `train.warmup`, `train.warmup_steps` and `train.warmup_share`."""
    if kind == "none":
        return 0
    if steps is not None:
        return steps
    return round((_DEFAULT_SHARE if share is None else share) * total_steps)
