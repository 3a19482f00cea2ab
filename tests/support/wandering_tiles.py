"""A loop of products whose tiles lie anywhere: aligned or not, partly outside, and in views of every kind."""

import numpy as np

import lanewise as lw

ROWS, COLUMNS, DEPTH = 64, 64, 32


def wander(pages, b, levels, scales, steps, out):
    for turn in range(len(steps)):
        total = lw.tile.full((ROWS, COLUMNS), 0.0)
        for step in steps[turn]:
            row, column = step[0], step[1]
            view = pages[step[2], step[3] : step[4], step[5] : step[6]]
            total += lw.tile.load(view, (row, column), (ROWS, DEPTH)) @ lw.tile.load(
                b, (column, row), (DEPTH, COLUMNS), fill=1
            )
        for step in steps[turn]:
            row, column = step[0], step[1]
            scale = lw.tile.load(scales, (step[2], column), (1, COLUMNS))
            weights = lw.tile.load(levels.T, (row, column), (DEPTH, COLUMNS)) * scale
            total += lw.tile.load(b, (row, column), (ROWS, DEPTH)) @ weights.astype(lw.f16)
        lw.tile.store(out[turn], (0, 0), total)


def _cut(x, at, shape, fill=0):
    margin = 200
    padded = np.pad(x.astype(np.float32), margin, constant_values=fill)
    return padded[margin + at[0] :, margin + at[1] :][: shape[0], : shape[1]]


def _term(pages, b, levels, scales, step):
    row, column, page, top, bottom, left, right = step
    first = _cut(pages[page, top:bottom, left:right], (row, column), (ROWS, DEPTH))
    weights = _cut(levels.T, (row, column), (DEPTH, COLUMNS)) * _cut(scales, (page, column), (1, COLUMNS))
    return (
        first @ _cut(b, (column, row), (DEPTH, COLUMNS), 1) + _cut(b, (row, column), (ROWS, DEPTH)) @ weights
    )


def check(stages):
    random, kernel = np.random.default_rng(stages), lw.kernel(wander, workgroup=128, stages=stages)
    whole, b, levels, scales = (
        random.integers(-2, 3, shape).astype(dtype)
        for shape, dtype in (((4, 80, 72), "f2"), ((96, 64), "f2"), ((70, 48), "i1"), ((4, 76), "f4"))
    )
    on_device = lw.asarray(whole)
    views = [np.s_[:], np.s_[:], np.s_[:, :70, :67], np.s_[::-1], np.s_[:, ::-1], np.s_[:, :0], np.s_[:, :1]]
    cases = [(whole[view], on_device[view]) for view in views]
    cases += [(x, x) for x in (whole[:, :, :67].copy(), whole[:, :75, :68].copy())]
    places, starts, stops = (
        [-64, -8, -3, 0, 0, 0, 16, 16, 16, 21, 64, 96],
        [0, 0, 0, 3, 8, 8],
        [99, 99, 40, 13],
    )
    for number, (pages, given) in enumerate(cases):
        count = 1 if number == 1 else 9  # One step ends before the ring is full.
        options = places, places, range(-4, 4), starts, stops, starts, stops
        steps = np.stack([random.choice(each, (2, count)) for each in options], -1).astype(np.int32)
        kernel[1](given, b, levels, scales, steps, out := np.zeros((2, ROWS, COLUMNS), np.float32))
        wanted = [sum(_term(pages, b, levels, scales, step) for step in turn) for turn in steps]
        assert np.array_equal(out, wanted), number
