"""Decoding one reply is bound by reading the weights, which MKL does on one thread on some CPUs."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`. A single row goes through a batch of products, a block of the weights for each thread."""
    (outputs, size), threads = weight.shape, torch.get_num_threads()
    if input.numel() != size or not input.is_cpu or input.dtype != torch.float32 or torch.is_autocast_enabled("cpu"):
        return F.linear(input, weight, bias)
    even, row = outputs - outputs % threads, input.reshape(1, size)
    result = torch.bmm(row.expand(threads, 1, size), weight[:even].reshape(threads, even // threads, size).mT).view(
        1, even
    )
    if even < outputs:
        result = torch.cat([result, F.linear(row, weight[even:])], 1)
    return (result if bias is None else result.add_(bias)).view(*input.shape[:-1], outputs)


class ThreadedLinear(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        plain = func is F.linear and all(kind is Tensor for kind in types)  # a quantised weight has its own product
        return (linear if plain else func)(*args, **kwargs or {})
