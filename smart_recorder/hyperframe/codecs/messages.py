"""How `best` codes what is no cloud or image: as rows where that pays, and otherwise as `fast` or plain zstd does."""

from collections.abc import Sequence

from smart_recorder.hyperframe.cdr import Raster
from smart_recorder.hyperframe.chunks import Buffer, Input, Payloads
from smart_recorder.hyperframe.codecs import fast, rows

_WORTH_FITTING = 2000  # bytes that zstd leaves
_NOISE = 0.995  # what zstd leaves of data that has been compressed before
_WORTH_SKIPPING = 1 << 16  # raw bytes; with fewer, a comparison with zstd takes no time to speak of
_CLEAR_LEAD, _DRIFT = 1.2, 1.15
_FADING = 0.97
_COMPARISON_INTERVAL, _MAX_FIT_INTERVAL = 8, 256


def _size(parts: Sequence[bytes]) -> int:
    return sum(map(len, parts))


class Encoder:
    """For one topic. Fits grow rarer, so that they cannot take over the time."""

    def __init__(self) -> None:
        self._fast = fast.Encoder()
        self._model: rows.Model | None = None
        self._leading_cost = 0.0  # of a raw byte, when the model was last seen to be clearly the best
        self._usual_size = 0.0
        self._runs = self._next_fit = self._fitted_size = 0

    def __call__(self, payloads: Payloads, raster: Raster | None) -> list[bytes]:
        size = len(payloads.data)
        self._usual_size = max(size, _FADING * self._usual_size)
        modelled = rows.encode(payloads, raster, self._model) if self._model else None
        if 2 * size < self._usual_size:  # as what is left over in a window, which says little about the model
            return min(filter(None, (self._general(payloads, raster), modelled)), key=_size)
        self._runs += 1
        is_steady = modelled and 1 / _DRIFT < self._leading_cost * size / _size(modelled) < _DRIFT
        if modelled and is_steady and size >= _WORTH_SKIPPING and self._runs % _COMPARISON_INTERVAL:
            return modelled
        general = self._general(payloads, raster)
        is_due = self._runs >= self._next_fit or size > 4 * self._fitted_size
        if is_due and _WORTH_FITTING <= _size(general) < _NOISE * size:
            self._next_fit = self._runs + min(8 * self._runs, _MAX_FIT_INTERVAL)
            self._fitted_size = max(size, self._fitted_size)
            for model in rows.fit(payloads, raster):
                if (trial := rows.encode(payloads, raster, model)) and (not modelled or _size(trial) < _size(modelled)):
                    self._model, modelled = model, trial
        if not modelled or _size(general) <= _size(modelled):
            if self._leading_cost:  # the topic has changed
                self._next_fit = min(self._next_fit, self._runs + 1)
            self._model, self._leading_cost = None, 0.0
            return general
        self._leading_cost = _size(modelled) / size if _size(general) > _CLEAR_LEAD * _size(modelled) else 0.0
        return modelled

    def _general(self, payloads: Payloads, raster: Raster | None) -> list[bytes]:
        options = [fast.encode_plain(payloads, "thorough"), self._fast(payloads, raster)]
        if options[1][0] != options[0][0]:  # on digits and on noise, zstd's level 1 can beat its level 3
            options.append(fast.encode_plain(payloads, "quick"))
        return min(options, key=_size)


def decode_layout(layout: int, coded: Input, size: int) -> Buffer:
    return rows.decode(coded, size) if layout == rows.LAYOUT else fast.decode_layout(layout, coded, size)
