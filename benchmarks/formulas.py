"""Turns a model's formula into a function, without running the text as code."""

import ast
import math
import operator

OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
FUNCTIONS = {"arctan", "cos", "exp", "log", "sin"}


def parse(formula, xp):
    """Return a function of {name: value} that computes with `xp`, NumPy or `jax.numpy`."""
    return _build(ast.parse(formula, mode="eval").body, xp)


def _build(node, xp):
    match node:
        case ast.Constant(int() | float() as number):
            return lambda _: number
        case ast.Name("pi"):
            return lambda _: math.pi
        case ast.Name(name):
            return operator.itemgetter(name)
        case ast.UnaryOp(ast.USub(), operand):
            return _apply(operator.neg, [operand], xp)
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            return _apply(OPERATORS[type(op)], [left, right], xp)
        case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
            return _apply(getattr(xp, name), [argument], xp)
    raise ValueError(f"A formula may not contain {ast.unparse(node)}.")


def _apply(function, nodes, xp):
    operands = [_build(node, xp) for node in nodes]
    return lambda names: function(*[operand(names) for operand in operands])
