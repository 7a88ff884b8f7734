"""Linear layers at the same precision, in the two cases where MKL leaves half of a CPU idle."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

CPU = torch.cpu.get_capabilities()
PREFER_ONEDNN = "AMD" in CPU.get("cpu_name", "") and CPU.get("avx512_f", False)  # MKL uses AVX-512 on Intel alone
LARGE_PRODUCT = 10_000_000  # multiplications that repay oneDNN's building a kernel for the shape


def threaded_row(row: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """One row is bound by reading the weights, so each thread reads a block of them."""
    (outputs, size), threads = weight.shape, torch.get_num_threads()
    even = outputs - outputs % threads
    blocks = weight[:even].reshape(threads, even // threads, size)
    result = torch.bmm(row.expand(threads, 1, size), blocks.mT).view(1, even)
    if even < outputs:
        result = torch.cat([result, F.linear(row, weight[even:])], 1)
    return result if bias is None else result.add_(bias)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    outputs, size = weight.shape
    if input.is_cpu and input.dtype == torch.float32 and not input.is_mkldnn:
        if input.numel() == size and not torch.is_grad_enabled():
            return threaded_row(input.reshape(1, size), weight, bias).view(*input.shape[:-1], outputs)
        if PREFER_ONEDNN and input.numel() * outputs >= LARGE_PRODUCT:
            return F.linear(input.reshape(-1, size).to_mkldnn(), weight, bias).to_dense().view(*input.shape[:-1], -1)
    return F.linear(input, weight, bias)


class CpuLinear(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        plain = func is F.linear and all(kind is Tensor for kind in types)  # a quantised weight has its own product
        return (linear if plain else func)(*args, **kwargs or {})


def cpu_linear(model: Any) -> AbstractContextManager[Any]:
    """The context to run a Transformers model in. Checkpointed layers would be recomputed outside it, so go without."""
    if torch.compiler.is_compiling() or model.device.type != "cpu" or torch.is_autocast_enabled("cpu"):
        return nullcontext()
    recomputed = model.training and any(getattr(part, "gradient_checkpointing", False) for part in model.modules())
    return nullcontext() if recomputed else CpuLinear()
