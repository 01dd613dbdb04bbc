"""Traces and modelled integers, written from docs/spec/hyperframes.md. It imports nothing of ours, and no numpy."""

import io
import itertools
import math

from support.spec_chunks import chunk, unpack


def wrapped(value):
    return int.from_bytes((value % 2**32).to_bytes(4, "little"), "little", signed=True)


def settle(guess, error):
    whole = round(guess) if abs(guess) < 2**30 else 0
    return float(wrapped(whole - error if guess < whole else whole + error))


def trace(numbers, moves, is_piece=False):
    turn, unit, reach_lag, side_lag, height_lag, drift, tolerance, lever = numbers
    c = stretch = 1.0
    s = reach = aside = above = nearness = veer = climb = slope = weight = 0.0

    def side(r):
        return aside * (1 - r * nearness) + veer * r

    for number, move in enumerate(moves):
        turns, steps, major, minor, height = map(wrapped, move)
        w = turns * turn * 0.5
        p, q = w * (15 - w * w), 15 - 6 * (w * w)
        scale = 1 / (q * q + p * p)
        cosine, sine = (q * q - p * p) * scale, 2 * p * q * scale
        c, s = c * cosine - s * sine, c * sine + s * cosine
        reach = reach + steps * (unit / stretch)
        if abs(s) > abs(c):
            y, i = settle(reach * s + side(reach) * c, major), 1 / s
            x = settle((y * c - side(y * i)) * i, minor)
        else:
            x, i = settle(reach * c - side(reach) * s, major), 0 if c == 0 else 1 / c
            y = settle((x * s + side(x * i)) * i, minor)
        r = math.sqrt(x * x + y * y + 1e-9)
        near, g = 1 / r, 1 - r * nearness
        level = (slope + climb) * r + above * g
        z = settle(level, height)
        yield int(x), int(y), int(z)

        rise, shift, miss = z - level, (y * c - x * s) - side(r), r - reach
        error, damped = abs(rise) + abs(shift), g / (1 + g * g)
        weight = weight * 0.96 + g * damped
        rate = damped / (weight + 0.001) if error < 2 * tolerance + lever * abs(g) else 0
        if is_piece and number == 0:
            weight = 0.0
        above, aside = above + rate * rise, aside + rate * shift
        if drift != 0:
            climb, veer = climb + drift * rise * near, veer + drift * shift * near
            if not error * near < 0.02:
                climb = veer = 0.0
        back = shift * (side_lag * near) if abs(shift) < tolerance else 0
        c, s = (x + back * y) * near, (y - back * x) * near
        slope = (z - rise * height_lag) * near if abs(rise) < tolerance else z * near
        reach = r - miss * reach_lag if abs(miss) < tolerance else r
        tilt = (z - above) * near
        stretch, nearness = math.sqrt(1 + tilt * tilt), near


def trace_in_pieces(numbers, moves):
    moves = list(moves)
    length = math.ceil(len(moves) / 16)
    for piece in range(16):
        yield from trace(numbers, moves[piece * length : (piece + 1) * length], is_piece=True)


def sizes_of(weights):
    amounts = [weight and (2 + weight % 2) * 2 ** (weight // 2) for weight in weights]
    used, total = sum(map(bool, amounts)), sum(amounts)
    sizes = [amount and 1 + amount * (4096 - used) // total for amount in amounts]
    sizes[amounts.index(max(amounts))] += 4096 - sum(sizes)
    return sizes


def modelled(stream, count):
    kind, contexts, tokens, words_length, bits_length = unpack(stream, "<BBBII")
    weights = chunk(stream, contexts * tokens)
    tables = [sizes_of(weights[n * tokens : (n + 1) * tokens]) for n in range(contexts)]
    words = io.BytesIO(stream.read(words_length))
    bits = (byte >> n & 1 for byte in stream.read(bits_length) for n in range(8))
    pieces, kind = (4 if kind & 4 else 1), kind & 3
    states, values = list(unpack(words, "<4I" if pieces == 4 else "<2I")), [0] * count
    histories, length = [(0, 0, 0)] * pieces, count // pieces
    places = [piece * length + n for n in range(length) for piece in range(pieces)] + [*range(pieces * length, count)]
    for n, place in enumerate(places):
        (context, level, before), turn = histories[n % pieces], n % len(states)
        rest, slot = divmod(states[turn], 4096)
        token, end = next(pair for pair in enumerate(itertools.accumulate(tables[context])) if pair[1] > slot)
        size = tables[context][token]
        state = size * rest + slot - (end - size)
        states[turn] = state * 2**16 + unpack(words, "<H")[0] if state < 2**16 else state
        e = token // 4 - 12
        value = token if token < 64 else (4 + token % 4) * 2**e + sum(next(bits) << n for n in range(e))
        values[place] = value
        level = 3 * level // 4 + 8 * value.bit_length()
        histories[n % pieces] = (0, level // 16, token, 2 * context % 128 + (token != before))[kind], level, token
    assert (set(states), words.read()) == ({2**16}, b"")
    return values
