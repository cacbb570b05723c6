"""xarray subclasses whose `sel` can select along a sweep's ``tolerance`` axis.

xarray's own `sel` has a keyword of that name, so ``sel(tolerance=0.01)`` would silently keep every cell.
"""

from collections.abc import Hashable, Mapping
from typing import Any, Self

from xarray import DataArray, Dataset

from qusfc.errors import InputError

type _Indexers = Mapping[Any, Any] | None


class SweepArray(DataArray):
    """One statistic of a sweep."""

    __slots__ = ()

    def sel(self, indexers: _Indexers = None, *arguments: Any, **keywords: Any) -> Self:
        """Select as xarray does, but treat ``tolerance=`` as a label of that axis."""
        indexers, keywords = _resolve_tolerance(self, indexers, keywords)
        return super().sel(indexers, *arguments, **keywords)


class SweepDataset(Dataset):
    """All the statistics of a sweep."""

    __slots__ = ()

    def sel(self, indexers: _Indexers = None, *arguments: Any, **keywords: Any) -> Self:
        """Select as xarray does, but treat ``tolerance=`` as a label of that axis."""
        indexers, keywords = _resolve_tolerance(self, indexers, keywords)
        return super().sel(indexers, *arguments, **keywords)

    def __getitem__(self, key: Hashable) -> Any:  # type: ignore[override]
        item = super().__getitem__(key)
        return SweepArray(item) if isinstance(item, DataArray) else item


def _resolve_tolerance(
    study: Dataset | DataArray, indexers: _Indexers, keywords: dict[str, Any]
) -> tuple[_Indexers, dict[str, Any]]:
    """Return the indexers and keywords for xarray's `sel`, with ``tolerance`` moved to the former if it is a label."""
    if keywords.get("tolerance") is None:
        return indexers, keywords
    options: dict[str, Any] = {name: keywords[name] for name in ("method", "drop") if name in keywords}
    # xarray's tolerance is the maximum distance of an inexact match, so it applies only with a method.
    if options.get("method") and (indexers or "tolerance" not in study.dims):
        return indexers, keywords
    if "tolerance" not in study.dims:
        raise InputError(f"cannot select tolerance={keywords['tolerance']!r}: the axes are {list(study.dims)}")
    labels = dict(indexers or {}) | {name: value for name, value in keywords.items() if name not in options}
    return labels, options
