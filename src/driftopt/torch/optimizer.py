"""`SGLD`, the optimizer."""

import math
import secrets
from collections.abc import Callable
from numbers import Integral
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, ParamsT

from driftopt import checks
from driftopt.torch.distributed import agree_on_seed
from driftopt.torch.plan import Plan


class SGLD(Optimizer):
    """Stochastic gradient Langevin dynamics: `w <- w - lr*grad + sqrt(2*lr/beta)*noise`.

    >>> w = torch.zeros(100_000, requires_grad=True)
    >>> optimizer = SGLD([w], lr=0.4, beta=2, seed=0)
    >>> for _ in range(20):
    ...     optimizer.zero_grad()
    ...     (2 * w**2).sum().backward()
    ...     optimizer.step()
    >>> round(w.var().item(), 1)
    0.6

    Args:
        params: Parameters or parameter groups. A group may have its own `lr`, `beta` and `seed`.
        lr: The step size, 0 or more.
        beta: The inverse temperature. `math.inf` gives plain SGD.
        seed: Fixes the noise. By default it is drawn from the operating system, and shared among
            processes that hold replicas. `torch.manual_seed` has no effect on it.
    """

    def __init__(
        self, params: ParamsT, lr: float | Tensor, beta: float | Tensor, *, seed: int | None = None
    ) -> None:
        super().__init__(params, {"lr": lr, "beta": beta, "seed": seed})
        self._plans: dict[int, Plan] = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._plans = {}

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add parameters, with noise of their own."""
        # The noise is a function of the seed and the step, so these two are all that a resume
        # needs. They are Python numbers, because `torch.load` refuses NumPy's.
        if isinstance(param_group, dict):
            given = self.defaults | param_group
            rates = zip(("lr", "beta"), _read_rates(given), strict=True)
            param_group |= {name: rate for name, rate in rates if not torch.is_tensor(given[name])}
            param_group |= {"seed": _read_seed(given["seed"]), "step": 0}
            param_group["seed_settled"] = given["seed"] is not None
        super().add_param_group(param_group)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Resume exactly where `state_dict` was taken."""
        if not all("seed_settled" in group for group in state_dict["param_groups"]):
            raise ValueError(
                "This state_dict is from another kind of optimizer; load only the model's weights."
            )
        with torch.optim.preserve_state_dtype_on_load():  # The master weights stay float32.
            super().load_state_dict(state_dict)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Step each parameter that has a gradient, and return the loss that `closure` gave."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        self._step_groups()
        return loss

    @torch.compiler.disable
    @torch.no_grad()
    def _step_groups(self) -> None:
        rates = list(map(_read_rates, self.param_groups))  # A bad one leaves every group unmoved.
        for index, (group, (lr, beta)) in enumerate(zip(self.param_groups, rates, strict=True)):
            params = [param for param in group["params"] if param.grad is not None]
            if not params:
                continue
            if not group["seed_settled"]:  # Not sooner: DDP may have had replicas still to make.
                group.update(seed=agree_on_seed(group["seed"], params[0]), seed_settled=True)
            key = group["seed"], index, group["step"]
            self._plan(index, params).step(lr, math.sqrt(2 * lr / beta), key)
            group["step"] += 1

    def _plan(self, index: int, params: list[Tensor]) -> Plan:
        if index not in self._plans or not self._plans[index].fits(params):
            for param in self.param_groups[index]["params"]:
                if param.grad is None and "master" in self.state.get(param, ()):
                    # A view would keep all of the old plan's master weights alive.
                    self.state[param]["master"] = self.state[param]["master"].clone()
            self._plans[index] = Plan(params, self.state)
        return self._plans[index]


def _read_rates(group: dict[str, Any]) -> tuple[float, float]:
    lr, beta = _read_number("lr", group["lr"]), _read_number("beta", group["beta"])
    if not 0 <= lr < math.inf:
        raise ValueError(f"lr is {lr}; give a finite number, 0 or more.")
    if not beta > 0:
        raise ValueError(f"beta is {beta}; give a number above 0, or math.inf for no noise.")
    return lr, beta


def _read_number(name: str, value: Any) -> float:
    if isinstance(value, Tensor) and value.numel() == 1:
        value = value.item()
    return value if type(value) is float else checks.real(name, value)


def _read_seed(seed: Any) -> int:
    if seed is None:
        return secrets.randbits(63)
    if not isinstance(seed, Integral):
        raise TypeError(f"seed is {seed!r}; give a whole number, or None.")
    return int(seed)
