"""One step of `driftopt.torch.SGLD` beside torch-sgld and posteriors, with gradients given."""

import functools
import math

import posteriors
import torch
import torch_sgld

from benchmarks import options
from benchmarks.runner import timed
from benchmarks.tables import figure, markdown
from driftopt.torch import SGLD

LR = 1e-4
BETA = 1e4
DTYPES = ("float32", "bfloat16", "float64")
# Each timing lasts about this long.
SECONDS = 0.1


def _transformer(width, layers):
    model = torch.nn.Transformer(width, 4, layers, layers, 4 * width, batch_first=True)
    return [param.shape for param in model.parameters()]


SHAPES = {
    "4x16": lambda: [(16,)] * 4,
    "200x256": lambda: [(256,)] * 200,
    "2000x256": lambda: [(256,)] * 2000,
    "8x2^20": lambda: [(2**20,)] * 8,
    "2x2^25": lambda: [(2**15, 2**10)] * 2,
    "transformer-64": lambda: _transformer(64, 2),
    "transformer-256": lambda: _transformer(256, 6),
}


def driftopt_step(params):
    return SGLD(params, LR, BETA, seed=0).step


def torch_sgld_step(params):
    return torch_sgld.SGLD(params, lr=LR, temperature=1 / BETA).step


def posteriors_step(params):
    transform = posteriors.sgmcmc.sgld.build(None, LR, temperature=1 / BETA)
    state = transform.init({str(index): param for index, param in enumerate(params)})
    grads = {str(index): param.grad for index, param in enumerate(params)}
    answer = grads, (torch.tensor(0.0), None)
    # Its update differentiates the loss too. The others do not pay for that, so neither shall it.
    posteriors.sgmcmc.sgld.grad_and_value = lambda *_, **__: lambda *_: answer
    return functools.partial(transform.update, state, None, inplace=True)


def seconds_per_step(shapes, dtype, repeats):
    params = [torch.randn(shape, dtype=dtype) for shape in shapes]
    for param in params:
        param.grad = torch.randn_like(param)
    # Each has its own weights, so that none sees them change behind its back.
    steps = [make(_copies(params)) for make in (driftopt_step, torch_sgld_step, posteriors_step)]
    best = [math.inf] * len(steps)
    for step in steps:
        step()
    counts = [math.ceil(SECONDS / timed(step)[1]) for step in steps]
    for _ in range(repeats):
        for index, (step, count) in enumerate(zip(steps, counts, strict=True)):
            best[index] = min(best[index], timed(_repeat, step, count)[1] / count)
    return best


def _copies(params):
    copies = [param.clone() for param in params]
    for copy, param in zip(copies, params, strict=True):
        copy.grad = param.grad
    return copies


def _repeat(step, count):
    for _ in range(count):
        step()


def main():
    parser = options.parser(__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES[:2])
    parser.add_argument("--repeats", type=options.count, default=5, help="the fastest one counts")
    args = parser.parse_args()
    torch.set_num_threads(1)
    rows = []
    for dtype in args.dtypes:
        for name in args.shapes:
            shapes = SHAPES[name]()
            ours, *peers = seconds_per_step(shapes, getattr(torch, dtype), args.repeats)
            figures = 1e6 * ours, *(1e6 * peer for peer in peers), min(peers) / ours
            sizes = f"{len(shapes):,}", f"{sum(map(math.prod, shapes)):,}"
            rows.append([name, *sizes, dtype, *map(figure, figures)])
    print(
        "CPU microseconds per step, on one thread. A ratio is the faster peer's time over ours.\n"
    )
    header = ["Shapes", "Tensors", "Numbers", "Type", "driftopt", "torch-sgld", "posteriors"]
    print(markdown([*header, "Ratio"], rows))


if __name__ == "__main__":
    main()
