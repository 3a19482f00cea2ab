"""A loop of products whose tiles lie anywhere: aligned or not, partly outside, and in views of every kind."""

import numpy as np

import lanewise as lw

ROWS, COLUMNS, DEPTH = 64, 32, 32


def wander(pages, b, steps, out):
    for turn in range(len(steps)):
        total = lw.tile.full((ROWS, COLUMNS), 0.0)
        for k in range(steps.shape[1]):
            row, column = steps[turn, k, 1], steps[turn, k, 2]
            first = lw.tile.load(pages[steps[turn, k, 0]], (row, column), (ROWS, DEPTH))
            total += first @ lw.tile.load(b, (column, row), (DEPTH, COLUMNS), fill=1)
        lw.tile.store(out[turn], (0, 0), total)


def _cut(x, at, shape, fill):
    margin = 200
    padded = np.pad(x.astype(np.float32), margin, constant_values=fill)
    return padded[margin + at[0] :, margin + at[1] :][: shape[0], : shape[1]]


def check(stages):
    random, kernel = np.random.default_rng(stages), lw.kernel(wander, workgroup=128, stages=stages)
    whole, b = (random.integers(-2, 3, shape).astype(np.float16) for shape in ((4, 80, 72), (96, 64)))
    on_device = lw.asarray(whole)
    views = [np.s_[:], np.s_[:, :70, :67], np.s_[::-1], np.s_[:, ::-1], np.s_[:, :0], np.s_[:, :1]]
    cases = [(whole[view], on_device[view]) for view in views]
    cases += [(x, lw.asarray(x)) for x in (whole[:, :, :67].copy(), whole[:, :75, :68].copy())]
    for number, (pages, given) in enumerate(cases):
        # Some loops end before the ring is full.
        steps = random.choice([-64, -8, -3, 0, 0, 8, 8, 16, 21, 64, 96], (2, [7, 7, 1][number % 3], 3))
        steps[..., 0] = random.integers(-4, 4, steps.shape[:2])
        kernel[1](given, b, steps.astype(np.int32), out := np.zeros((2, ROWS, COLUMNS), np.float32))
        for found, turn in zip(out, steps, strict=True):
            products = (
                _cut(pages[page], (row, column), (ROWS, DEPTH), 0)
                @ _cut(b, (column, row), (DEPTH, COLUMNS), 1)
                for page, row, column in turn
            )
            assert np.array_equal(found, sum(products)), number
