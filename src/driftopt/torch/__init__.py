"""SGLD as a PyTorch optimizer, and PyTorch functions as objectives. Nothing here loads JAX."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        'driftopt.torch needs PyTorch: in a clone of driftopt, run pip install ".[torch]"',
        name="torch",
    ) from None

from driftopt.torch.objective import value_and_grad
from driftopt.torch.optimizer import SGLD

__all__ = ["SGLD", "value_and_grad"]
